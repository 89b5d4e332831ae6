// node server.js PORT FOLDER: an encrypting server that, like a PLC, trusts no client until it is told to.
const ua = require("node-opcua");
const [port, folder] = process.argv.slice(2);

(async () => {
  const store = (name) =>
    new ua.OPCUACertificateManager({ rootFolder: `${folder}/${name}`, automaticallyAcceptUnknownCertificate: false });
  const server = new ua.OPCUAServer({
    port: Number(port),
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    serverCertificateManager: store("pki"),
    userCertificateManager: store("users"),
    securityModes: [ua.MessageSecurityMode.SignAndEncrypt],
    securityPolicies: [ua.SecurityPolicy.Basic256Sha256, ua.SecurityPolicy.Aes256_Sha256_RsaPss],
    allowAnonymous: false,
    userManager: { isValidUser: (name, password) => name === "reader" && password === "secret" },
    serverCapabilities: { operationLimits: { maxNodesPerRead: 20 } },
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  const own = space.getOwnNamespace();
  const spindle = own.addObject({ organizedBy: space.rootFolder.objects, browseName: "Spindle" });
  const add = (name, dataType, value, status = ua.StatusCodes.Good) =>
    own
      .addVariable({ componentOf: spindle, browseName: name, nodeId: `s=Spindle.${name}`, dataType })
      .setValueFromSource({ dataType, value }, status);
  add("Load", "Float", 41.3);
  add("Worn", "Double", 5, ua.StatusCodes.UncertainSensorNotAccurate);
  for (let n = 0; n < 50; n++) add(`Tool${n}`, "Int16", n);
  own
    .addAnalogDataItem({
      componentOf: spindle,
      browseName: "Bearing",
      dataType: "Double",
      engineeringUnits: ua.standardUnits.degree_celsius,
      engineeringUnitsRange: { low: 0, high: 150 },
    })
    .setValueFromSource({ dataType: "Double", value: 55.5 });
  await server.start();
  console.log("serving");
})();
