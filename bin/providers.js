module.exports = require("./load.js")("providers/index.js");
