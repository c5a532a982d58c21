//! Certificates for a database's server.

use std::{path::Path, process::Command};

/// Writes `NAME.crt` and `NAME.key` for the authorities `root` and `other`, and for `server`, which `root` has signed
/// for `localhost`.
pub fn write_certificates(folder: &Path) {
    let signed =
        "-CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    for (name, more) in [("root", ""), ("other", ""), ("server", signed)] {
        let line = format!(
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        );
        let made =
            Command::new("openssl").args(line.split_whitespace()).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
}
