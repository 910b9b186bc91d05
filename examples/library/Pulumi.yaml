name: own-program
runtime: nodejs
