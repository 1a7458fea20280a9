# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Starts, watches and judges the processes of a guest: QEMU and the emulators.
# The settings are those of scripts/guest. In $RUN, the guest reads in/ and
# writes out/.

STATUS_TIMEOUT=124
STATUS_FAULT=125
# Booting may take this long even when the script's timeout is shorter.
BOOT_SECONDS=180
KERNEL_FAULTS='WARNING:|BUG:|Oops|Kernel panic|kernel BUG|UBSAN:|general protection fault'
KERNEL_FAULTS+='|INFO: task .* blocked|detected stall|rust_kernel: panicked|cut here'
KERNEL_FAULTS+='|turning off the locking correctness|new suspected memory leaks'
KERNEL_FAULTS+='|unregister_netdevice: waiting'

# Work that is slow under emulation and has no bearing on the driver.
QUICK_BOOT=(mitigations=off nokaslr norandmaps rcupdate.rcu_expedited=1)
QUICK_BOOT_X86=(no_timer_check tsc=reliable lpj=4000000)
QUICK_BOOT_STOCK=(cryptomgr.notests audit=0 init_on_alloc=0)
# KCSAN watches one access in about half this many. Its own 4000 suits a whole kernel.
KCSAN_SKIPPED_ACCESSES=100
SLOW_INITCALLS=btf_module_init,init_kprobe_trace

emulator_pids=() qemu_pid='' printer_pid='' emulator_status=0 ending=''

# A tenth of a second, without a new process.
pause() {
	read -rt 0.1 -u "$IDLE" || true
}

# alive PID...: all of them.
alive() {
	local pid
	for pid; do
		kill -0 "$pid" 2>/dev/null || return
	done
}

# wait_for_end PID TENTHS: then ends it by force.
wait_for_end() {
	local ticks=0
	while alive "$1" && ((ticks++ < $2)); do
		pause
	done
	! alive "$1" || kill -KILL "$1" 2>/dev/null || true
	wait "$1" 2>/dev/null
}

# Replaces the calling subshell with a program of the root that cannot outlive us.
spawn() {
	exec "$TOP/scripts/in-root" ${share:+--bind "$share"} ${wire:+--bind "${wire%/*}"} \
		setpriv --pdeathsig KILL "$@"
}

# start_emulator SUFFIX ARG...: the suffix is that of its files.
start_emulator() {
	local ticks=0 args=(--socket "$RUN/vfio$1" --control "$RUN/control$1" --chip "$chip")
	args+=(--trace "$RUN/out/trace$1" ${fw_offload:+--fw-offload} ${large:+--large} "${@:2}")
	[ "$kernel" != 16k ] || args+=(--page-size 16384)
	[ "$profile" = small ] || args+=(--profile "$profile")
	[ -z "$card" ] || args+=(--card "$card")
	[ -z "$capabilities" ] || args+=(--capabilities "$capabilities")
	[ -z "$status_page" ] || args+=(--status-page "$status_page")
	[ -z "$queues_per_page" ] || args+=(--queues-per-page "$queues_per_page")
	spawn "$RUN/t4emu" "${args[@]}" "${emulator_args[@]}" >>"$RUN/emulator.log" 2>&1 &
	emulator_pids+=($!)
	until [ -S "$RUN/vfio$1" ]; do
		if ! alive $! || ((ticks++ > 600)); then
			cat "$RUN/emulator.log" >&2
			die "the emulator did not start"
		fi
		pause
	done
}

# Only the first adapter has a wire. Stations stop at 99, so the second's is nobody else's.
start_emulators() {
	local args=(--station "$station" ${siw:+--wire "$RUN/wire"} ${wire:+--wire "$wire"})
	[ -z "$keep_pcap$siw" ] || args+=(--pcap "$RUN/out/pcap")
	start_emulator '' "${args[@]}"
	[ "$adapters" = 1 ] || start_emulator 1 --station $((station + 100))
}

# export_dir TAG DIR [OPTION]
export_dir() {
	qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}")
}

# add_adapter SUFFIX SLOT SERIAL-PORT
add_adapter() {
	qemu+=(-device "pcie-root-port,id=root-port$1,bus=$adapter_bus,chassis=$2,addr=1$2"
		-device '{"driver":"vfio-user-pci","bus":"root-port'"$1"'","x-msg-timeout":60000,
			"socket":{"type":"unix","path":"'"$RUN/vfio$1"'"}}'
		-chardev "socket,id=control$1,path=$RUN/control$1"
		-device "virtserialport,chardev=control$1,name=t4ctl$1,nr=$3")
}

# add_memory MIB: on one node, or with half of it and of the processors on each of two.
add_memory() {
	local node first=(0 $((cpus / 2)) "$cpus")
	qemu+=(-m "$1M")
	if ((cpus < 4)); then
		qemu+=(-M memory-backend=ram -object "memory-backend-memfd,id=ram,size=$1M,share=on")
		return
	fi
	for node in 0 1; do
		qemu+=(-object "memory-backend-memfd,id=ram$node,size=$(($1 / 2))M,share=on"
			-numa "node,memdev=ram$node,cpus=${first[node]}-$((first[node + 1] - 1))")
	done
}

add_devices() {
	local adapter_bus=pcie.0
	qemu+=(-device 'virtio-serial-pci,max_ports=4,addr=3')
	if [ -n "$script" ]; then
		qemu+=(-chardev "file,id=output,path=$RUN/output,input-path=$RUN/alarm"
			-device 'virtserialport,chardev=output,name=output,nr=2')
	else
		qemu+=(-chardev 'stdio,id=shell,signal=off' -device 'virtconsole,chardev=shell')
	fi
	if [ -n "$siw" ]; then
		qemu+=(-netdev "stream,id=wire,server=off,addr.type=unix,addr.path=$RUN/wire"
			-device 'virtio-net-pci,netdev=wire,mac=02:00:00:00:00:02,romfile=')
	fi
	export_dir root "$GUEST_ROOT" readonly=on
	export_dir modules "$KERNEL_DIR/lib/modules" readonly=on
	export_dir src "$TOP" readonly=on
	export_dir in "$RUN/in" readonly=on
	export_dir out "$RUN/out"
	[ -z "$share" ] || export_dir share "$share"
	# A device belongs to the node of its host bridge. That comes last, because QEMU would put
	# every later device on it.
	if ((cpus >= 4)); then
		adapter_bus=node1
		qemu+=(-device 'pxb-pcie,id=node1,bus_nr=128,numa_node=1,bus=pcie.0,addr=10')
	fi
	add_adapter '' 1 1
	[ "$adapters" = 1 ] || add_adapter 1 2 3
}

choose_machine() {
	if [ "$arch" = arm64 ]; then
		# This processor has both page sizes, and no pointer authentication, which is slow.
		qemu=(qemu-system-aarch64 -M 'virt,gic-version=3') cpu=neoverse-n1
		cmdline+=(console=ttyAMA0)
	else
		qemu=(qemu-system-x86_64 -M 'q35,sata=off,smbus=off,i8042=off,smm=off')
		# Counting charges each turn of a string instruction, so no kernel is told that bytes are fast.
		cpu=max,la57=off,erms=off,fsrm=off,fsrs=off
		# Linux patches its text through breakpoints, mostly at boot. A QEMU thread that translates
		# the text meanwhile can keep a breakpoint for good. So mount-root starts the other processors.
		cmdline+=(console=ttyS0 maxcpus=1 "${QUICK_BOOT_X86[@]}")
	fi
	qemu+=(-smp "$cpus,sockets=$((cpus < 4 ? 1 : cpus))")
}

add_kernel() {
	if [ -z "$secure_boot" ]; then
		qemu+=(-kernel "$IMAGE/kernel" -initrd "$IMAGE/initrd" -append "${cmdline[*]}")
		return
	fi
	cp "$IMAGE/variables" "$RUN/"
	make_boot_disk "$IMAGE" "$RUN/disk" "${cmdline[@]@Q}"
	# The firmware guards its variables in system management mode.
	qemu+=(-M smm=on -global 'driver=cfi.pflash01,property=secure,value=on'
		-drive "if=pflash,format=raw,readonly=on,file=${IMAGE//,/,,}/firmware"
		-drive "if=pflash,format=raw,file=$RUN/variables"
		-drive "if=none,id=disk,format=raw,readonly=on,file=fat:$RUN/disk"
		-device 'virtio-blk-pci,drive=disk,bootindex=0,addr=2')
}

start_qemu() {
	local memory=1024 cpu qemu
	local cmdline=(loglevel=5 panic=-1 oops=panic log_buf_len=4M printk.devkmsg=on "${QUICK_BOOT[@]}")
	choose_machine
	if [[ $kernel = debug* ]]; then
		memory=2048
	elif [ "$kernel" = kcsan ]; then
		cmdline+=("kcsan.skip_watch=$KCSAN_SKIPPED_ACCESSES")
	elif [ -n "$secure_boot" ]; then
		cmdline+=("${QUICK_BOOT_STOCK[@]}" "initcall_blacklist=$SLOW_INITCALLS")
	else
		cmdline+=("${QUICK_BOOT_STOCK[@]}" lsm=capability
			"initcall_blacklist=$SLOW_INITCALLS,load_system_certificate_list")
	fi
	[ -z "$large" ] || memory=3072
	# One instruction takes a nanosecond. While the guest is idle, its clock follows the host's.
	[ -z "$icount" ] || qemu+=(-icount 'shift=0,sleep=on')
	# In caching mode the guest announces each new mapping, which QEMU passes to the emulator.
	if [ -n "$iommu" ]; then
		qemu+=(-device 'intel-iommu,caching-mode=on')
		cmdline+=(intel_iommu=on iommu.passthrough=0)
	fi
	add_memory "$memory"
	cmdline+=("${kernel_args[@]}")
	add_kernel
	qemu+=(-cpu "$cpu" -nodefaults -display none -no-reboot -serial "file:$RUN/console"
		"${qemu_args[@]}")
	# QEMU takes the first accelerator that works, so one of the caller's comes before this.
	qemu+=(-accel tcg)
	add_devices
	touch "$RUN/output" "$RUN/console"
	if [ -n "$script" ]; then
		spawn "${qemu[@]}" >"$RUN/qemu.log" 2>&1 &
		qemu_pid=$!
		spawn tail -c +1 -f -s 0.1 --pid "$qemu_pid" "$RUN/output" &
		printer_pid=$!
	else
		spawn "${qemu[@]}" <&0 2>"$RUN/qemu.log" &
		qemu_pid=$!
	fi
}

# Returns when the guest has finished, or with the reason why not in $ending.
watch_machine() {
	local booted='' deadline=$((SECONDS + (timeout > BOOT_SECONDS ? timeout : BOOT_SECONDS)))
	until [ -e "$RUN/out/done" ]; do
		if [[ -z $booted && -e $RUN/out/booted ]]; then
			booted=1 deadline=$((SECONDS + timeout))
		fi
		if ! alive "$qemu_pid"; then
			ending="the guest stopped early"
		elif ! alive "${emulator_pids[@]}"; then
			ending="the emulator stopped early"
		elif [ -n "$script" ] && ((SECONDS > deadline)); then
			ending=timeout
			ask_for_tasks
		fi
		[ -z "$ending" ] || return 0
		pause
	done
}

# Makes the guest print where its processes are waiting.
ask_for_tasks() {
	local ticks=0
	echo >&"$ALARM"
	until [ -e "$RUN/out/tasks-done" ] || ((ticks++ > 50)); do
		pause
	done
}

stop_machine() {
	local pid
	if [ -n "$qemu_pid" ]; then
		kill "$qemu_pid" 2>/dev/null || true
		wait_for_end "$qemu_pid" 50 || true
	elif ((${#emulator_pids[@]})); then
		kill "${emulator_pids[@]}" 2>/dev/null || true
	fi
	for pid in "${emulator_pids[@]}"; do
		wait_for_end "$pid" 100 || emulator_status=$?
	done
	[ -z "$printer_pid" ] || wait "$printer_pid" || true
	emulator_pids=() qemu_pid='' printer_pid=''
}

# Prints every reason to distrust the run.
faults() {
	if grep -aqE "$KERNEL_FAULTS" "$RUN/console"; then
		echo "guest: the kernel reported a fault:"
		sed -En "/$KERNEL_FAULTS/,\$p" "$RUN/console" | sed 200q
	elif [ -n "$ending" ]; then
		tail -n 40 "$RUN/console"
	fi
	[ ! -f "$RUN/out/faults" ] || sed 's/^/guest: /' "$RUN/out/faults"
	if [ "$emulator_status" != 0 ]; then
		echo "guest: the emulator ended with status $emulator_status:"
		sed 100q "$RUN/emulator.log"
	fi
	if [ "$ending" = timeout ]; then
		[ ! -f "$RUN/out/tasks" ] || cat "$RUN/out/tasks"
		echo "guest: timed out"
	elif [ -n "$ending" ]; then
		grep -v 'error recovery\|terminating on signal' "$RUN/qemu.log" | sed 20q
		echo "guest: $ending"
	fi
}

verdict() {
	faults >"$RUN/faults" || true
	cat "$RUN/faults" >&2
	[ "$ending" != timeout ] || return "$STATUS_TIMEOUT"
	[ ! -s "$RUN/faults" ] || return "$STATUS_FAULT"
	cat "$RUN/emulator.log" >&2
	return "$(cat "$RUN/out/status")"
}
