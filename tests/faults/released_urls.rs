//! The gateway URLs that a released version gave out still work. The fixture is its `gateway.json`, after
//! `forgectl -C / gateway` with and without `--observe`.

use std::net::TcpListener;

use forge_testkit::mock::{self, Mock};
use forge_testkit::{client, sandbox, talk};

const FILE: &str = include_str!("../fixtures/gateway-0.1.0.json");
const MASKING: &str = "d43684a0c347858ded4c6ba953529c92/~session=editor";
const OBSERVING: &str = "330f34ed33676410663ad1833534e347";

#[test]
fn a_url_of_0_1_0_keeps_its_port_project_session_upstream_and_mode() {
    let (forge, upstream) = (sandbox!(), Mock::start(mock::provider));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let file = FILE.replace("23232", &port.to_string()).replace("\"http://127.0.0.1:9", &format!("\"{}", upstream.url));
    forge.write(forge.forge_home().join("gateway.json"), file).ok(&["status"]);

    for (topic, path, is_edited) in [("a", MASKING, true), ("b", OBSERVING, false)] {
        let request = talk::messages(topic, 10);
        let mut reply = client::call(&format!("http://127.0.0.1:{port}/{path}"), &request, &[("x-api-key", "dummy")]);
        let text = reply.text();
        assert_eq!(reply.status, 200, "{text}");
        assert_eq!(upstream.last().json() != request, is_edited);
    }
    assert_eq!(upstream.paths(), ["/a/v1/messages"; 2]);
    assert_eq!(forge.json(&["-C", "/", "report"])["total"]["calls"], 2);
    assert_eq!(forge.json(&["-C", "/", "--session", "editor", "report"])["total"]["calls"], 1);
}
