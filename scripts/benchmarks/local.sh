# shellcheck shell=bash
# A section on shared memory. Every other one runs with FI_TERN_SHM=off.

# mpi_pingpong NAME MPIRUN_OPTION...
mpi_pingpong() {
	timeout -k 1 "$(calculate "30 + 4 * $TIME")" mpirun.openmpi --allow-run-as-root -n 2 \
		--bind-to core "${@:2}" "$PROGRAMS/mpi-pingpong" "$TIME" | flatten | sed "s/^/$1./"
}

run_local() {
	prepare "$1"
	run_mpi "$1" | sed 's/^/udp./' || return
	export FI_TERN_SHM=on
	run_mpi "$1" || return
	mpi_pingpong tern --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tern \
		--mca btl self || return
	mpi_pingpong ob1 --mca pml ob1 --mca btl self,vader
}

section_local() {
	local figure

	table "Open MPI on one host: a ping-pong against its own ob1, and 8 ranks on 2 cores against UDP"
	take_turns local tern_only run_local
	for figure in 8 64K 1M; do
		derive "local/$figure" 'a / b' "local/tern.${figure}_us" "local/ob1.${figure}_us"
		row "ping-pong of $figure, us" "local/tern.${figure}_us" plain
		row "ping-pong of $figure, over ob1's" "local/$figure" plain max 1.3
	done
	for figure in {alltoall,allreduce}_{8,64K}; do
		derive "local/$figure" 'a / b' "local/${figure}_us" "local/udp.${figure}_us"
		row "${figure/_/ of }, us" "local/${figure}_us" plain
		row "${figure/_/ of }, over UDP's" "local/$figure" plain max 1
	done

	FI_TERN_SHM=on measure_scale local_peers 128 '%d processes of one host that have all talked'
	row 'shared MiB for each' local_peers/mib_each plain max 2
	row 'empty poll with one peer, ns' local_peers/poll_one_ns plain
	row 'empty poll with all, ns' local_peers/poll_many_ns plain
	row 'all over one' local_peers/ratio plain max 1.2
}
