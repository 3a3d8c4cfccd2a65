name: consumer
description: Reads a firesteel cluster's outputs from another Pulumi project
runtime:
  name: nodejs
  options:
    typescript: false
main: index.js
