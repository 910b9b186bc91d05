// far-link.js MILLISECONDS HOST...: on ports from 2201 up, leads to each host's sshd with that round trip.
const net = require("node:net");

const [trip, ...hosts] = process.argv.slice(2);
const later = (act) => setTimeout(act, Number(trip) / 2);

function carry(from, to) {
  from.setNoDelay();
  from.on("data", (chunk) => later(() => to.write(chunk)));
  from.on("end", () => later(() => to.end())).on("error", () => to.destroy());
}

hosts.forEach((host, index) => {
  const accept = (near) => {
    // TCP's own handshake takes a round trip too.
    setTimeout(() => {
      const far = net.connect({ host, port: 22, allowHalfOpen: true });
      carry(near, far);
      carry(far, near);
    }, Number(trip));
  };
  net.createServer({ allowHalfOpen: true }, accept).listen(2201 + index, "127.0.0.1");
});
