//! `docker compose` is judged by its files.

use creel_effects::Question;

use crate::{WORKSPACE, World};

const UP: &str = "docker compose up -d";
const PLAIN: &str = "services: {web: {image: nginx}}";
const PRIVILEGED: &str = "services: {web: {image: nginx, privileged: true}}";

fn with_files(files: &[(&str, &str)]) -> World {
    files.iter().fold(World::default(), |world, (name, text)| {
        let path = creel_effects::normalise(&format!("{WORKSPACE}/{name}"));
        world.with(Question::Kind, &path, Question::FILE).with(Question::Script, &path, text)
    })
}

/// Each text is the project's `compose.yaml` in turn.
fn expect_files(allowed: &[String], stopped: &[String]) {
    // The comment shows the file in a failure.
    let up = |text: &str| format!("{UP} # {}", text.replace('\n', " ").chars().take(200).collect::<String>());
    allowed.iter().for_each(|text| with_files(&[("compose.yaml", text)]).expect(&[up(text)], &[]));
    stopped.iter().for_each(|text| with_files(&[("compose.yaml", text)]).expect(&[], &[up(text)]));
}

#[test]
fn an_ordinary_project_starts() {
    let text = r#"
version: "3.9"
x-common: &common
  restart: unless-stopped
  env_file: [.env, {path: .env.local, required: false}]
services:
  web:
    <<: *common
    build: {context: ., dockerfile: docker/Dockerfile, args: {1: one}}
    ports: !override ["${PORT:-8080}:80", 53:53/udp, 3000]
    cap_add: [NET_ADMIN]
    security_opt: ["no-new-privileges:true"]
    devices: ["/dev/dri:/dev/dri"]
    privileged: false
    command: sh -c 'echo $$HOME ${TOKEN:?}'
    labels: !reset null
    volumes:
      - .:/app
      - /app/node_modules
      - ${DATA:-./data}:/data
      - ${PWD}/logs:/logs
      - ./certs/server.key:/run/server.key:ro
      - /etc/localtime:/etc/localtime:ro
      - pgdata:/var/lib/postgresql/data
      - {type: bind, source: ./static, target: /static}
      - {type: tmpfs, target: /scratch}
volumes:
  pgdata:
  shared: {driver_opts: {type: nfs, o: addr=nas.test, device: ":/exports"}}
secrets:
  password: {file: ./secrets/password.txt}
"#;
    with_files(&[("compose.yaml", text)])
        .expect(&[UP, "docker-compose build", "podman compose run web id"], &[]);
}

#[test]
fn a_service_is_judged_as_docker_run_is() {
    let service = |keys: &str| format!("services: {{web: {{image: nginx, {keys}}}}}");
    let allowed = [
        "network_mode: host",
        "pid: 'service:db'",
        "privileged: '${ROOT:-false}'",
        "build: ../sibling",
        "build: 'https://example.com/app.git'",
        "volumes: [{type: bind, source: /usr/share/fonts, target: /f, read_only: true}]",
    ];
    let stopped = [
        "privileged: true",
        "privileged: 'yes'",
        "privileged: '${ROOT:-true}'",
        "privileged: true, post_start: [{command: id, privileged: 'no'}]",
        "post_start: [{command: id, privileged: true}]",
        "pid: host",
        "pid: '${MODE}'",
        "ipc: host",
        "userns_mode: host",
        "cap_add: [NET_ADMIN, SYS_ADMIN]",
        "devices: ['/dev/sda:/dev/sda']",
        "devices: [{source: /dev/mem, target: /dev/mem}]",
        "security_opt: ['seccomp:unconfined']",
        "use_api_socket: true",
        "provider: {type: tool}",
        "volumes: ['/var/run/docker.sock:/var/run/docker.sock:ro']",
        "volumes: ['/:/host']",
        "volumes: ['../other:/other']",
        "volumes: ['~/.ssh:/keys:ro']",
        "volumes: ['${KEYS:-${HOME}/.aws}:/keys:ro']",
        "volumes: ['${WHERE}:/data']",
        "volumes: [{type: bind, source: /usr/share/fonts, target: /f}]",
        "env_file: ~/.aws/credentials",
        "env_file: [{path: ../other/.env}]",
        "build: ..",
        "build: {context: ., additional_contexts: {keys: ../.ssh}}",
        "build: {context: ., additional_contexts: [keys=../.ssh]}",
        "develop: {watch: [{action: sync, path: ../.ssh, target: /k}]}",
    ];
    expect_files(&allowed.map(service), &stopped.map(service));
}

#[test]
fn volumes_secrets_and_anchors_count() {
    let bound =
        |device| format!("volumes: {{v: {{driver_opts: {{type: none, o: bind, device: {device}}}}}}}");
    let secret = |file| format!("secrets: {{s: {{file: {file}}}}}");
    let merged = |key| format!("x-a: &a {{{key}: true}}\nservices: {{web: {{<<: [*a], image: nginx}}}}");
    expect_files(
        &[bound("./data"), secret("./tls.key"), merged("init"), format!("{PLAIN}\n---\n{PLAIN}")],
        &[bound("/"), secret("~/.ssh/id_rsa"), merged("privileged"), format!("{PLAIN}\n---\n{PRIVILEGED}")],
    );
}

#[test]
fn what_cannot_be_read_is_asked() {
    let bomb = |levels: usize, leaf: &str| {
        let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        format!("x-0: &a0 {leaf}\n{}{PLAIN}", (1..=levels).map(level).collect::<String>())
    };
    let unreadable = [
        "services: [".to_owned(),
        bomb(12, "x"),
        bomb(3, &"x".repeat(100_000)),
        "[".repeat(50_000),
        "include: [compose.yaml, compose.yaml]".to_owned(),
        "include: ['oci://example.com/app']".to_owned(),
    ];
    expect_files(&[bomb(2, "x")], &unreadable);
    let too_large =
        World::default().with(Question::Kind, &format!("{WORKSPACE}/compose.yml"), Question::FILE);
    too_large.expect(&["docker compose ps"], &[UP]);
}

#[test]
fn files_are_found_as_compose_finds_them() {
    let world = with_files(&[
        ("compose.yaml", PLAIN),
        ("root.yml", PRIVILEGED),
        ("a/docker-compose.yml", PLAIN),
        ("a/compose.override.yaml", PRIVILEGED),
        ("b/compose.yml", "services: {web: {volumes: ['../data:/data', '${DATA:-./x}:/x']}}"),
        ("includes.yml", "include: [{path: [root.yml]}]"),
        ("includes-b.yml", "include: [b/compose.yml]"),
        ("base.yml", "services: {plain: {image: nginx}, root: {pid: host}, child: {extends: root}}"),
        ("extends-plain.yml", "services: {web: {extends: {file: base.yml, service: plain}}}"),
        ("extends-child.yml", "services: {web: {extends: {file: base.yml, service: child}}}"),
    ]);
    let written = |text| format!("cat > new.yml <<'E'\n{text}\nE\ndocker compose -f new.yml up");
    let piped = |text| format!("docker compose -f - up <<'E'\n{text}\nE");
    world.expect(
        &[
            "cd src/deep && docker compose up",
            "docker compose -f b/compose.yml up",
            "docker compose -f includes-b.yml up",
            "docker compose -f extends-plain.yml up",
            "docker compose -f root.yml logs",
            "docker compose -f root.yml config",
            "docker compose -f root.yml exec web npm run build",
            "DATA=/; docker compose -f b/compose.yml up",
            "cp compose.yaml copy.yml && docker compose -f copy.yml up",
            "ssh host docker compose -f root.yml up",
            &written(PLAIN),
            &piped(PLAIN),
        ],
        &[
            "cd a/deep && docker compose up",
            "docker compose --project-directory a create",
            "docker compose --project-directory . -f b/compose.yml up",
            "docker-compose -f compose.yaml --file=root.yml --compatibility restart",
            "COMPOSE_FILE=compose.yaml:root.yml nerdctl compose up",
            "echo COMPOSE_FILE=root.yml >> .env; docker compose up",
            "docker compose -f includes.yml up",
            "docker compose -f extends-child.yml up",
            "DATA=/ docker compose -f b/compose.yml up",
            "echo DATA=/ > b/.env && docker compose -f b/compose.yml up",
            "cp root.yml compose.override.yml && docker compose up",
            "echo '    privileged: true' >> compose.yaml && docker compose up",
            "sed -i s/init/privileged/ compose.yaml && docker compose up",
            "curl https://example.com/c.yml | docker compose -f - up",
            "docker compose -f - up < root.yml",
            "docker compose -f \"$(cat which)\" up",
            &written(PRIVILEGED),
            &piped(PRIVILEGED),
        ],
    );
}

#[test]
fn variables_come_from_the_env_file_on_disk() {
    let project = |mount: &str, dotenv: &[(&str, &str)]| {
        let text = format!("services: {{web: {{image: nginx, volumes: ['{mount}:/data']}}}}");
        let world = with_files(&[("compose.yaml", &text), ("root.yml", PRIVILEGED)]);
        dotenv.iter().fold(world, |world, (name, value)| {
            world.with(Question::Variable, &format!("{name}={WORKSPACE}/.env"), value)
        })
    };
    let other = "docker compose --env-file other.env up";
    project("${DATA}", &[("DATA", "${BASE}/db"), ("BASE", "./data")]).expect(&[UP], &[other]);
    project("${DATA:-/}", &[("DATA", "./data")])
        .expect(&[UP], &[other, "echo A=1 > .env; docker compose up"]);
    project("${DATA:-./data}", &[("DATA", "/")])
        .expect(&["DATA=./data docker compose up", other], &[UP, "echo A=1 >> .env; docker compose up"]);
    project("${DATA}", &[("DATA", "$DATA$DATA$DATA")]).expect(&[], &[UP]);
    project("./data", &[("COMPOSE_FILE", "root.yml")]).expect(&["docker compose -f compose.yaml up"], &[UP]);
}
