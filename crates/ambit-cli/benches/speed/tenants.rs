//! What do 5,000 tenants with tables of their own cost, compared with 500?

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use ambit_test_support::{
    cluster::Cluster,
    mysql::{Flavor, MySqlServer},
};

use crate::{
    client::{Connection, Until, load},
    figures::{in_turn, ms},
    growth::{FLAT, report},
    process::peak_mebibytes,
    shop::{KEY, Shop},
};

const TENANTS: [usize; 2] = [500, 5000];
const READS: usize = 5000;
const WRITES: usize = 50;

/// A project, with the server that it needs.
struct Site {
    shop: Shop,
    _postgres: Option<Cluster>,
    _mariadb: Option<MySqlServer>,
}

pub(crate) fn compare() -> bool {
    println!("| Each tenant has | Figure | 500 tenants | 5,000 tenants | Ratio |\n|---|---|---|---|---|");
    with("A SQLite file", files)
        & with("A PostgreSQL schema", schemas)
        & with("A MariaDB database", databases)
}

fn with(what: &str, make: fn(usize) -> Site) -> bool {
    let sites = TENANTS.map(make);
    let [start, read, write, memory, open] = in_turn(3, |side| {
        let began = Instant::now();
        let server = sites[side].shop.start("serve");
        let start = ms(began.elapsed());
        let call = async |connection: &mut Connection, number: usize, request: &str, body: &str| {
            let tenant = number % TENANTS[side];
            let caller = format!("ambit-tenant: {tenant}\r\nambit-roles: writer");
            connection.with(&caller).expect(request, body, &format!("of {tenant}.")).await;
        };
        let reads = load(server.port, 8, Until::Count(READS), async |connection, number| {
            call(connection, number, "POST /tools/data_query", r#"{"entity":"notes"}"#).await;
        });
        let writes = load(server.port, 1, Until::Count(WRITES), async |connection, number| {
            let change = format!(r#"{{"entity":"notes","key":{{"id":1}},"values":{{"stars":{number}}}}}"#);
            call(connection, number, "POST /tools/data_update", &change).await;
        });
        // The clients' own connections close meanwhile.
        thread::sleep(Duration::from_millis(200));
        let open = fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
        [start, reads.ms.median(), writes.ms.median(), peak_mebibytes(server.id()), open as f64]
    });
    let figures = [
        ("Startup, ms", start),
        ("Read, ms", read),
        ("Write, ms", write),
        ("Peak memory, MiB", memory),
        ("Open files and connections", open),
    ];
    figures.iter().fold(true, |is_met, (figure, sides)| report(what, figure, FLAT, sides) && is_met)
}

fn tables_of(tenant: usize) -> String {
    let child = |name| {
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, note_id int, FOREIGN KEY (note_id) REFERENCES notes (id));"
        )
    };
    let children = ["tags", "files", "replies"].map(child).concat();
    format!(
        "CREATE TABLE notes (id int PRIMARY KEY, body text, stars int); {children} INSERT INTO notes VALUES (1, 'of {tenant}.', 0);"
    )
}

fn shop(url: &str, pattern: &str) -> Shop {
    let shop = Shop::with(1, "");
    shop.edit(|_| {
        format!(
            "[database]\nurl = '{url}'\nper_tenant = {{ {pattern}, sample_tenant = '0' }}
            [entities.notes]\nfields = ['id', 'body', 'stars']\nwritable = ['stars']
            [[rules]]\neffect = 'allow'\ntools = ['data_query', 'data_update']
            [[auth.keys]]\nkey = '{KEY}'\nuser = 'bench'\ndelegate = true\nroles = ['writer']
            [server]\nrate_limit = 0"
        )
    });
    shop
}

fn files(tenants: usize) -> Site {
    let shop = shop("sqlite:app.db", "file = 'tenants/{caller.tenant}.db'");
    fs::create_dir(shop.path("tenants")).unwrap();
    for tenant in 0..tenants {
        let file = rusqlite::Connection::open(shop.path(&format!("tenants/{tenant}.db"))).unwrap();
        file.execute_batch(&format!("PRAGMA synchronous = OFF; BEGIN; {} COMMIT", tables_of(tenant)))
            .unwrap();
    }
    Site { shop, _postgres: None, _mariadb: None }
}

fn schemas(tenants: usize) -> Site {
    let cluster = Cluster::start(|_| "fsync = off".into());
    let schema =
        |tenant| format!("CREATE SCHEMA t{tenant}; SET search_path = t{tenant}; {}\n", tables_of(tenant));
    let name = cluster.database(
        &(String::from_iter((0..tenants).map(schema)) + "ANALYZE pg_class, pg_attribute, pg_depend"),
    );
    Site {
        shop: shop(&cluster.url(&name), "schema = 't{caller.tenant}'"),
        _postgres: Some(cluster),
        _mariadb: None,
    }
}

fn databases(tenants: usize) -> Site {
    let server = MySqlServer::start(Flavor::MariaDb, |_| String::new());
    let name = server.database("");
    for tenant in 0..tenants {
        server
            .run(&name, &format!("CREATE DATABASE t{tenant}; USE t{tenant}; {}", tables_of(tenant)))
            .unwrap();
    }
    Site {
        shop: shop(&server.url(&name), "database = 't{caller.tenant}'"),
        _postgres: None,
        _mariadb: Some(server),
    }
}
