# shellcheck shell=bash
# Starts a private Slurm cluster on loopback: three nodes, each with four pretend GPUs. Needs root.
# `start_slurm FOLDER FIRST_PORT` exports TRACEMILL_TEST_SLURM_CONF, and `stop_slurm` ends what it started.

slurm_pids=()

start_slurm() {
    local home=$1 port=$2 host node gpu
    host=$(hostname -s)
    mkdir -p "$home"/{state,spool}
    for gpu in 0 1 2 3; do mknod "$home/gpu$gpu" c 1 3; done
    echo "Name=gpu File=$home/gpu[0-3]" >"$home/gres.conf"
    export TRACEMILL_TEST_SLURM_CONF=$home/slurm.conf
    printf '%s\n' \
        ClusterName=tracemill "SlurmctldHost=$host(127.0.0.1)" "SlurmctldPort=$port" \
        "SrunPortRange=$((port + 30))-$((port + 89))" \
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmUser=root "AuthInfo=socket=$home/munge.socket" \
        "StateSaveLocation=$home/state" "SlurmdSpoolDir=$home/spool/%n" \
        "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/%n.pid" \
        ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SlurmdParameters=config_overrides \
        GresTypes=gpu ReturnToService=2 KillWait=3 SchedulerParameters=batch_sched_delay=0 \
        "NodeName=DEFAULT CPUs=8 RealMemory=4000 Gres=gpu:4" \
        "NodeName=n[1-3] NodeHostname=$host NodeAddr=127.0.0.1 Port=[$((port + 1))-$((port + 3))]" \
        "PartitionName=batch Nodes=ALL Default=YES" >"$TRACEMILL_TEST_SLURM_CONF"

    mungekey --create --keyfile "$home/munge.key"
    munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
        --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" >"$home/munge.log" 2>&1 &
    slurm_pids+=($!)
    for _ in {1..50}; do [ -S "$home/munge.socket" ] || sleep 0.1; done

    local -x SLURM_CONF=$TRACEMILL_TEST_SLURM_CONF
    slurmctld -D -c >"$home/controller.log" 2>&1 &
    slurm_pids+=($!)
    for node in n1 n2 n3; do
        slurmd -D -N $node >"$home/$node.log" 2>&1 &
        slurm_pids+=($!)
    done
    for _ in {1..60}; do
        [ "$(sinfo --noheader --states=idle --format=%D 2>/dev/null)" != 3 ] || return 0
        sleep 1
    done
    tail "$home"/*.log
    return 1
}

stop_slurm() {
    [ ${#slurm_pids[@]} -gt 0 ] || return 0
    SLURM_CONF=$TRACEMILL_TEST_SLURM_CONF scancel --partition=batch || true
    kill "${slurm_pids[@]}" 2>/dev/null || true
    wait "${slurm_pids[@]}" || true
}
