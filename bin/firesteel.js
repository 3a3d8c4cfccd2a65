#!/usr/bin/env node
require("./load.js")("cli/main.js");
