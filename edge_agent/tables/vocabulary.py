"""What loggers, historians and spreadsheets call things. Every word is in `fold`ed form."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("~", " ") for word in text.split())


# Cells. Spreadsheet errors (#N/A, #WERT!) and runs of dashes or stars are matched by form, in `numbers`.
NO_READING = _words(
    "nan -nan +nan na n/a n.a. n.a null none nil inf -inf +inf infinity -infinity +infinity bad error err fault invalid"
    r" missing no~data nodata i/o~timeout comm~fail bad~input shutdown pt~created calc~failed not~connect scan~off \n"
    " over +over -over under overflow overload ovld ol burnout over~range under~range"
    " undefined unavailable 无 无效 无数据"
)
STATES = {
    **dict.fromkeys(_words("true on yes running run wahr ein ja vrai oui verdadero vero истина 开 是 运行"), 1.0),
    **dict.fromkeys(_words("false off no stopped stop falsch aus nein faux non falso ложь 关 否 停止"), 0.0),
}
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale|sum|summe|gesamt|somme|average|avg|mean|median|mittelwert|moyenne|min(imum)?"
    r"|max(imum)?|count|std\.? ?dev|итого|合计|总计|合計|平均值?|最[大小][值値]?|합계)[.:]?"
)

# Headers
DATE = re.compile(r"(?<![a-z])(date|datum|fecha)|дата|日期|日付|日時|날짜|일시|일자")
TIME = re.compile(
    rf"{DATE.pattern}|time|stamp\b|x_value|zeit|elapsed|epoch|unix|temps\b|tiempo|tijd|czas|время|时间|时刻|時間|時刻|시간"
    r"|(?<![a-z])(ts|utc|hora|heure|ora|tempo|tid|čas|aika|sec(ond)?s?|minutes|hours|millis)(?![a-z])"
)
PLAIN_TIME = re.compile(r"(?=.*\w)(date|time|stamp|elapsed|x_value|datum|zeit|时间|日期|[ _/-])+")
TAG = re.compile(
    r"_?(tag|var|variable|signal|sensor|channel|point|item|param(eter)?|metric|field|entity|name|kanal|messstelle)"
    r"[ _]?(name|id|path|index)?|(变量|测点|标签|点)(名称?)?|位号|名称"
)
MACHINE = re.compile(
    r"(?:\w+[ _](?=\w+[ _](?:name|id)$))?"
    r"(machine|device|host|node|station|turbine|asset|equipment|logger|plc|cnc|robot|maschine|anlage|gerät|máquina)"
    r"[ _]?(name|id|uuid|n[or]\.?|number)?|(unit|line|cell|press|site|plant|client|gateway)[ _]?(name|id|n[or]\.?)"
    r"|serial[ _]?(n[or]\.?|number)?|(设备|机台|机床)(名称|编号|号)?"
)
# These name a machine or a sensor only where they hold text.
PLACE = re.compile(
    r"line|cell|press|site|plant|location|room|furnace|oven|pump|motor|tags|(sensor|entity|probe)[ _]?(name|id)?"
)
STATE = re.compile(
    r"stat(e|us)|mode|shift|batch|lot\b|recipe|program|phase|step|stage|product|part|order|job|tool|operat|user|alarm"
    r"|event|comment|note|remark|message|result|level|zustand|schicht|charge|状态"
)
ROW_NUMBER = re.compile(
    r"#|n[or°º]\.?|index|idx|row|number|sequence|(sample|scan|record|row) ?(#|no\.?|number)|序号|編號"
)
COMMENT = re.compile(r"comments?|notes?|remarks?")
VALUE = re.compile(
    r"_?(tag|var|real|float|int|num(eric)?)?[ _]?(val(ue)?|reading|(mess)?wert|valeur|valore?)|значение|数?[值値]|값"
)
QUALITY = re.compile(r"quality|validity|dataintegrity|qualität|质量戳|品质")
BOUNDED = re.compile(r"temp|°|%|温度")  # quantities that never reach five thousand
START_OR_END = re.compile(r"(?<![a-z])(start|begin|end|stop|finish)|开始|结束")
UNIT = re.compile(r"(eng(ineering)?[ _]?|[yv][ _]?|vertical )?units?([ _]label)?|uom|einheit|unité|单位")

# The keys of settings. NAMES head a row with a name for each column, the most telling first.
NAMES = tuple(
    map(
        re.compile, (r"((channel|signal|tag|trace|variable) ?)?name", "property|measurement", "description|title|label")
    )
)
STEP_IN_SECONDS = re.compile(r"delta ?[xt]|x? ?inc(rement)?|hresolution|wf increment")
STEP = re.compile(
    rf"{STEP_IN_SECONDS.pattern}|dt|fs|interval|time ?(step|interval|increment)|sampling"
    r"|(sampl(e|ing)|scan|log(ging)?|record(ing)?|storage|poll(ing)?|acquisition|measurement|data)"
    r" ?(interval|period|rate|freq(uency)?)|(sampl(e|ing)|scan) ?time"
    r"|(abtast|mess|speicher)(rate|zeit|intervall|frequenz)|intervall|(采样|记录)(间隔|周期|频?率)|サンプリング(周期|間隔)"
)
START = re.compile(
    r"((log(ging)?|record(ing)?|test|measurement|acquisition) )?(start(ed)?|begin)"
    r"( ?(date|time|zeit|datum|at|record)|[ /&])*"
    r"( of export)?|t0|wf start time|trigger time|开始时间|開始時刻"
)

# Times
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "jänner februari mrz april maj juni juli augusti september oktober november desember",
    "januari februari mrt april mei juni juli augustus september oktober november december",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada grudnia",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
MONTHS = {
    name[:length]: month
    for names in _MONTH_NAMES
    for month, name in enumerate(names.split(), 1)
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
MORNING = _words("am dop vorm 上午 午前 오전 πμ öö")
AFTERNOON = _words("pm odp nachm 下午 午後 오후 μμ ös")
FILLERS = _words(
    "t h at de of st nd rd th um uhr dt г 年 月 日 时 時 分 秒 년 월 일 시 분 초 mo di mi do fr sa so"
    " mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday"
    " montag dienstag mittwoch donnerstag freitag samstag sonntag"
    " cst ist bst"  # each names several zones, so these times count as local
)
ZONE_HOURS = {
    name: hours
    for hours, names in {
        -8: "pst", -7: "pdt mst", -6: "mdt", -5: "est cdt", -4: "edt", 0: "z utc gmt wet", 1: "west cet mez",
        2: "cest mesz eet", 3: "eest msk", 9: "jst kst", 10: "aest", 11: "aedt",
    }.items()
    for name in names.split()
}  # fmt: skip
