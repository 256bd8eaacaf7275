//! A server and another machine, each in a network namespace.

use super::run_script;
use crate::support::Folder;

const PIPELINE: &str = "
collectionreader: {class: FolderReader, folders: files}
annotators: [regex.Email]
consumers: [{class: json.Documents, outputDirectory: found}]
";

#[track_caller]
fn with_far_machine(folder: &Folder, script: &str) -> String {
    let wrapper = "unshare --map-root-user --net --pid --fork --mount-proc --kill-child";
    run_script(folder, wrapper, &format!("add_far_machine\n{script}"))
}

#[test]
fn a_relay_learns_nothing_from_a_client_or_a_worker() {
    let folder = Folder::new();
    folder.sh("mkdir files; echo Write to hush@example.org >files/a.txt; touch -d '1 minute ago' files/a.txt");
    folder.write("pipeline.yml", PIPELINE);
    let script = r#"
        serve --address $NEAR --capacity 0
        relay TCP-LISTEN:9000 TCP:$NEAR:8082,bind=$NEAR
        relayed=http://$NEAR:9000
        for_worker=$(as "$TOKEN" $relayed token create far --worker)
        as "$for_worker" "" worker $relayed --capacity 1 2>worker.log &

        yes hush-input | head -c 3M >input
        as "$TOKEN" $relayed run --submit --fresh --in input --out copy --env A=hush-value -- \
            sh -c 'cp input copy; yes $A | head -n 100000; echo hush-argument' | uniq
        cmp input copy
        as "$TOKEN" $relayed pipeline pipeline.yml --submit --until-idle
        grep -rho hush@example.org found | uniq

        # With another token the server keeps its key, so the worker comes back.
        ANAGRAMMER_TOKEN=hush-token serve --address $NEAR --capacity 0
        grep -q 'the token is short' server.log
        as hush-token $relayed run --submit --fresh -- echo hush-again
        relay_has_not_seen hush "$for_worker" Bearer HTTP/1.1
    "#;
    assert_eq!(with_far_machine(&folder, script), "hush-value\nhush-argument\nhush@example.org\nhush-again\n");
}

#[test]
fn nothing_is_sent_to_a_server_that_the_token_does_not_vouch_for() {
    let script = r#"
        ANAGRAMMER_STATE=$PWD/other serve --port 0
        others=$TOKEN
        others_worker=$(anagrammer token create w --worker --state other)
        serve --address $NEAR
        for token in "$others" "$others_worker"; do
            fails 'the token is wrong' as "$token" $URL jobs
            fails 'the token is wrong' as "$token" "" worker $URL
        done

        # It has a certificate that is trusted for this address, and decrypts all that it gets.
        openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=proxy \
            -addext subjectAltName=IP:$NEAR -addext basicConstraints=CA:FALSE 2>/dev/null
        relay OPENSSL-LISTEN:9000,cert=cert.pem,key=key.pem,verify=0 TCP:127.0.0.1:8082
        fails 'name its file in SSL_CERT_FILE' as "$TOKEN" https://$NEAR:9000 jobs
        export SSL_CERT_FILE=$PWD/cert.pem
        fails 'cannot verify' as "$TOKEN" http://$NEAR:9000 jobs
        test ! -s sent

        # Named with https://, it is a proxy, for commands and workers alike.
        as "$TOKEN" "" worker https://$NEAR:9000 --hostname proxied 2>worker.log &
        as "$TOKEN" https://$NEAR:9000 run --submit --constraint hostname=proxied -- seq 10000 | tail -n 1

        python3 -m http.server --bind $NEAR 9001 2>/dev/null >/dev/null &
        until get http://$NEAR:9001 >/dev/null 2>&1; do sleep 0.01; done
        fails 'does not speak TLS' as "$TOKEN" http://$NEAR:9001 jobs
        fails 'does not speak TLS' as "$TOKEN" "" worker http://$NEAR:9001
    "#;
    assert_eq!(with_far_machine(&Folder::new(), script), "10000\n");
}

#[test]
fn plain_http_beyond_loopback_must_be_asked_for() {
    let script = r#"
        serve --address $NEAR
        # Handshakes that never begin, or never end, hold up nobody.
        exec 8<>/dev/tcp/$NEAR/8082 9<>/dev/tcp/$NEAR/8082
        printf '\x16\x03\x01' >&9
        for route in /health / /api/v1/openapi.json; do get $URL$route >/dev/null; done
        for route in /api/v1/{jobs,workers,tokens} /metrics /cthulhu/jobs /static/a /executor/{stream,jobs/1/inputs/0}; do
            fails '--plain-http","code":"tls_required"' get $URL$route
        done
        fails --plain-http as "$TOKEN" http+plain://$NEAR:8082 jobs
        fails --plain-http as "$TOKEN" "" worker http+plain://$NEAR:8082
        curl --silent --fail --noproxy '*' --oauth2-bearer "$TOKEN" http://127.0.0.1:8082/api/v1/jobs >/dev/null
        get --insecure https://$NEAR:8082/api/v1/jobs >/dev/null
        anagrammer ui | cut -d '#' -f 1
        fails 'ssh -L' unshare --uts sh -c 'hostname elsewhere; anagrammer ui'

        serve --address $NEAR --plain-http
        get $URL/api/v1/jobs >/dev/null
        as "$TOKEN" $URL jobs >/dev/null
        as "$TOKEN" http+plain://$NEAR:8082 ui | cut -d '#' -f 1
        anagrammer ui | cut -d '#' -f 1
    "#;
    let links = "http://127.0.0.1:8082/\nhttp://10.77.0.1:8082/\nhttp://10.77.0.1:8082/\n";
    assert_eq!(with_far_machine(&Folder::new(), script), links);
}

#[test]
fn a_certificate_serves_browsers_on_the_same_port() {
    let folder = Folder::new();
    folder.sh("for name in server other; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $name.key -out $name.pem \
            -subj /CN=$name -addext subjectAltName=IP:10.77.0.1; done");
    folder.run("serve --port 0 --tls-cert server.pem --tls-key other.key").exits(2, "does not suit the certificate");
    folder.run("serve --port 0 --tls-cert server.key --tls-key server.key").exits(2, "holds no certificate");
    folder.run("serve --port 0 --tls-cert server.pem --tls-key missing").exits(2, "missing");
    folder.run("serve --port 0 --tls-cert server.pem").exits(2, "--tls-key");
    let script = r#"
        serve --address $NEAR --tls-cert server.pem --tls-key server.key
        for version in 1.2 1.3; do get --tls-max $version --cacert server.pem https://$NEAR:8082/api/v1/jobs >/dev/null; done
        fails tls_required get $URL/api/v1/jobs
        for url in $URL https://$NEAR:8082; do as "$TOKEN" $url ui | cut -d '#' -f 1; done
    "#;
    assert_eq!(with_far_machine(&folder, script), "https://10.77.0.1:8082/\n".repeat(2));
}
