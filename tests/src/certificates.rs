//! A private certificate authority, for servers on loopback.

use std::path::Path;
use std::process::Command;

use crate::succeed;

/// Makes `ca.pem`, and `server.pem` for 127.0.0.1, signed by it.
pub fn make_certificates(dir: &Path) {
    let server = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
                  -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("server", server)] {
        let args = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        succeed(Command::new("openssl").args(args.split_whitespace()).current_dir(dir));
    }
}
