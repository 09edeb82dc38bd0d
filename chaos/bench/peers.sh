#!/usr/bin/env bash
# Installs and runs the systems quorumq is compared with, on 127.0.0.1, ports 23000-23999.
#   peers.sh install
#   peers.sh up|down|pids|leader|urls NAME
# NAME: ceiling fauxqs nats nats-sync rabbitmq
# Programs and state live in $PEERS_DIR. Needs micromamba, apt-get and curl.
set -euo pipefail

root=${PEERS_DIR:-${TMPDIR:-/tmp}/quorumq-peers}
python=${PYTHON:-python3}
action=${1:-} name=${2:-}
state=$root/state/$name

die() { echo "peers: $*" >&2; exit 1; }

install() {
    mkdir -p "$root" && cd "$root"
    [[ -d rabbitmq ]] || micromamba create -q -y -p "$root/rabbitmq" -c conda-forge rabbitmq-server=4.2.5
    [[ -d node ]] || micromamba create -q -y -p "$root/node" -c conda-forge 'nodejs>=22.5'
    mkdir -p fauxqs && echo '{"dependencies": {"fauxqs": "2.8.0"}}' >fauxqs/package.json
    (cd fauxqs && PATH=$root/node/bin:$PATH npm_config_update_notifier=false \
        npm install --ignore-scripts --no-audit --no-fund --silent)
    # sync_interval needs nats-server 2.10, which Debian has from trixie on. The package is
    # fetched with private apt lists and only unpacked, so no service is set up or started.
    mkdir -p apt/lists/partial && cd apt
    local mirror apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD")
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "run 'apt-get update' first"
    echo "deb $mirror trixie main" >sources.list
    rm -f nats-server_*.deb
    "${apt[@]}" update && "${apt[@]}" download nats-server && dpkg-deb -x nats-server_*.deb "$root/nats"
}

# A pid file holds the id and the process's start time, so a reused id is never taken for ours.
born() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }

spawn() { # LABEL COMMAND...
    "${@:2}" >"$state/$1.log" 2>&1 </dev/null &
    echo "$! $(born $!)" >"$state/$1.pid"
    disown
}

alive() { # PIDFILE...
    local file pid since
    for file; do
        [[ -f $file ]] && read -r pid since <"$file" && [[ $since && $(born "$pid") == "$since" ]] && echo "$pid"
    done
    true
}

await() { # COMMAND...
    local deadline=$((SECONDS + 90))
    until "$@" 2>/dev/null; do
        if ((SECONDS > deadline)) || [[ -z $(alive "$state"/node*.pid) ]]; then
            tail -n 15 "$state"/*.log >&2; down; die "$name did not start"
        fi
        sleep 0.02
    done
}

listening() { : <>"/dev/tcp/127.0.0.1/$1"; }
jsz() { curl -fs --noproxy '*' -m 2 "http://127.0.0.1:$(($1 + 20))/jsz?streams=true"; }
nats_ready() { # the metadata leader sees both followers
    local port
    (($(for port in "${ports[@]}"; do jsz "$port"; done | grep -c '"current": true') == 2))
}

erlang_env() { # every Erlang VM, helpers and command-line tools included, stays on our ports
    export PATH=$root/rabbitmq/lib/rabbitmq/sbin:$root/rabbitmq/bin:$PATH HOME=$state LC_ALL=C.UTF-8
    export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=23369
    export RABBITMQ_CTL_DIST_PORT_MIN=23400 RABBITMQ_CTL_DIST_PORT_MAX=23499
    # RabbitMQ tests whether its port is free with a wildcard bind: tie that to "lo" (108,111).
    export ERL_AFLAGS="-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}
        inet_default_listen_options [{bind_to_device,<<108,111>>}] inet_dist_listen_min 23400 inet_dist_listen_max 23499"
}

up_nats() {
    local i port routes
    routes=$(for port in "${ports[@]}"; do printf '"nats://127.0.0.1:%d" ' $((port + 10)); done)
    for i in 1 2 3; do
        port=${ports[i - 1]}
        cat >"node$i.conf" <<CONF
server_name: node$i
listen: "127.0.0.1:$port"
http: "127.0.0.1:$((port + 20))"
cluster { name: bench, listen: "127.0.0.1:$((port + 10))", routes: [${routes// /, }] }
jetstream { store_dir: "$state/node$i" $([[ $name == nats ]] || echo ', sync_interval: always') }
CONF
        spawn "node$i" "$root/nats/usr/sbin/nats-server" -c "node$i.conf"
    done
    for i in {1..100}; do nats_ready && return; sleep 0.03; done
    # Now and then one node of a brand-new 2.10 cluster never joins the metadata group.
    ((++attempts < 3)) || { down; die "$name did not form a cluster"; }
    echo "peers: $name did not form a cluster, starting again" >&2
    down && mkdir -p "$state" && cd "$state" && up_nats
}

up_rabbitmq() {
    local i
    erlang_env
    (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >.erlang.cookie)
    echo '[].' >plugins
    spawn epmd "$root"/rabbitmq/lib/erlang/erts-*/bin/epmd -address 127.0.0.1 -port "$ERL_EPMD_PORT"
    for i in 1 2 3; do
        cat >"node$i.conf" <<CONF
listeners.tcp.1 = 127.0.0.1:${ports[i - 1]}
distribution.listener.interface = 127.0.0.1
distribution.listener.port_range.min = 2331$i
distribution.listener.port_range.max = 2331$i
cluster_formation.peer_discovery_backend = classic_config
$(for n in 1 2 3; do echo "cluster_formation.classic_config.nodes.$n = node$n@localhost"; done)
CONF
        # RUNNING_UNDER_SYSTEMD only makes the start script exec the VM, so the pid is the VM's.
        spawn "node$i" env RUNNING_UNDER_SYSTEMD=true RABBITMQ_NODENAME="node$i@localhost" \
            RABBITMQ_DIST_PORT="2331$i" RABBITMQ_CONFIG_FILE="$state/node$i.conf" \
            RABBITMQ_MNESIA_BASE="$state/data" RABBITMQ_LOG_BASE="$state/logs" \
            RABBITMQ_ENABLED_PLUGINS_FILE="$state/plugins" rabbitmq-server
    done
}

up() {
    local port attempts=0
    [[ -z $(alive "$state"/*.pid) ]] || die "$name is already up"
    for port in "${ports[@]}"; do ! listening "$port" 2>/dev/null || die "port $port is taken"; done
    rm -rf "$state" && mkdir -p "$state/tmp" && cd "$state"
    case $name in
    ceiling) spawn node1 "$python" -m quorumq.chaos.bench.ceiling "$port" ;;
    fauxqs) # its own launcher always binds every address, so we take the app and listen ourselves
        cd "$root/fauxqs"
        spawn node1 "$root/node/bin/node" --input-type=module -e \
            "import {buildApp} from 'fauxqs'; await buildApp({logger: false}).listen({host: '127.0.0.1', port: $port})" ;;
    nats*) up_nats ;;
    rabbitmq) up_rabbitmq ;;
    esac
    for port in "${ports[@]}"; do await listening "$port"; done
    [[ $name != rabbitmq ]] || await rabbitmqctl -q -n node1@localhost -t 20 await_online_nodes 3
}

down() {
    local pids
    while pids=$(alive "$state"/*.pid) && [[ $pids ]]; do
        # shellcheck disable=SC2086
        kill -KILL $pids 2>/dev/null || true
        sleep 0.1
    done
    rm -rf "$state"
}

leader() { # the process that leads the queue named "bench", which exists during a run
    local port node=node1
    case $name in
    nats*)
        for port in "${ports[@]}"; do
            node=$(jsz "$port" | "$python" -c 'import json, sys
print(json.load(sys.stdin)["account_details"][0]["stream_detail"][0]["cluster"]["leader"])' 2>/dev/null) && break
        done ;;
    rabbitmq)
        erlang_env
        node=$(basename "$(grep -l "^$(alive "$state"/node*.pid | sed -n 1p) " "$state"/node*.pid)" .pid)
        node=$(rabbitmqctl -q -n "$node@localhost" list_queues name leader | sed -n 's/^bench\t\(.*\)@.*/\1/p') ;;
    esac
    alive "$state/$node.pid" | grep . || die "$name has no leader"
}

case $action in
install) install; exit ;;
up | down | pids | leader | urls) ;;
*) sed -n '2,6s/^# //p' "$0" >&2; exit 2 ;;
esac

scheme=http
case $name in
ceiling) ports=(23000) ;;
fauxqs) ports=(23003) ;;
nats) ports=(23101 23102 23103) scheme=nats ;;
nats-sync) ports=(23201 23202 23203) scheme=nats ;;
rabbitmq) ports=(23301 23302 23303) scheme=amqp ;;
*) die "unknown peer '$name'" ;;
esac

case $action in
pids) alive "$state"/node*.pid | paste -sd, ;;
urls) printf "$scheme://127.0.0.1:%d\n" "${ports[@]}" | paste -sd, ;;
*) "$action" ;;
esac
