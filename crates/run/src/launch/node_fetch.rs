//! A script that leads Node's `fetch` through the proxy. Node heeds the proxy variables only from
//! 22.21 on, and Debian has an older Node.

/// The script's name in the run's folder.
pub const FILE: &str = "fetch.cjs";

/// The script acts at the first `fetch`, and only if the program has chosen no dispatcher of its own.
pub const SCRIPT: &str = r#"const real = globalThis.fetch;
const key = Symbol.for('undici.globalDispatcher.1');
function connect({ hostname, port, protocol }, done) {
  const isSecure = protocol === 'https:', host = hostname.replace(/[[\]]/g, '');
  port ||= isSecure ? 443 : 80;
  const secure = (socket) => {
    if (!isSecure) return done(null, socket);
    const servername = require('net').isIP(host) ? undefined : host;
    const tls = require('tls').connect({ socket, host, servername }).once('error', done);
    tls.once('secureConnect', () => done(null, tls.off('error', done)));
  };
  const proxy = process.env[isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY'];
  if (!proxy || (process.env.NO_PROXY || '').split(',').includes(host)) {
    const socket = require('net').connect(port, host).once('error', done);
    return socket.once('connect', () => secure(socket.off('error', done)));
  }
  const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  require('http').request(proxy, { method: 'CONNECT', path, agent: false }).once('error', done)
    .once('connect', (reply, socket) => {
      if (reply.statusCode === 200) return secure(socket);
      socket.destroy();
      done(new Error(`runpen's proxy answered ${reply.statusCode} for ${path}`));
    }).end();
}
if (real && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  let isFirst = true;
  globalThis.fetch = function fetch(...args) {
    if (isFirst) {
      isFirst = false;
      new Headers();
      const Agent = globalThis[key]?.constructor;
      if (Agent?.name === 'Agent') globalThis[key] = new Agent({ connect });
    }
    return real(...args);
  };
}
"#;
