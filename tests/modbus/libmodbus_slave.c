/* Unit 7 on libmodbus: `slave rtu PATH` or `slave tcp PORT`. Prints a line once it listens. */
#include <errno.h>
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int tcp = strcmp(argv[1], "tcp") == 0;
    modbus_t *slave = tcp ? modbus_new_tcp("127.0.0.1", atoi(argv[2])) : modbus_new_rtu(argv[2], 115200, 'N', 8, 1);
    modbus_mapping_t *map = modbus_mapping_new(16, 16, 16, 16);
    map->tab_bits[9] = 1;
    map->tab_input_bits[2] = 1;
    map->tab_registers[0] = (uint16_t)-123;
    map->tab_input_registers[4] = 0x3333;
    map->tab_input_registers[5] = 0x41BB;
    modbus_set_slave(slave, 7);

    int fd = tcp ? modbus_tcp_listen(slave, 1) : modbus_connect(slave);
    if (fd < 0) return 1;
    puts("ready");
    fflush(stdout);
    if (tcp) modbus_tcp_accept(slave, &fd);
    for (;;) {
        uint8_t request[MODBUS_MAX_ADU_LENGTH];
        int size = modbus_receive(slave, request);
        if (size > 0) modbus_reply(slave, request, size, map);
        else if (size < 0 && errno != ETIMEDOUT && errno != EMBBADCRC) return 0;
    }
}
