#!/usr/bin/env bash
# Plays Tollgate's main job on a real control plane: functions wait, explain says why, a policy is
# applied, and they run on the tainted pool. A Relocation then empties one of its nodes. It uses the
# sandbox in .sandbox if that is running; otherwise it starts one, and stops it at the end.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly relocation=examples/relocation/retire.yaml budget=examples/relocation/transcode-budget.yaml
readonly example=examples/functions namespace=openfaas-fn patience=120
export KUBECONFIG=$PWD/.sandbox/kubeconfig
scratch=$(mktemp -d)
sandbox_pid=

finish() {
	if [[ $sandbox_pid ]]; then
		kill "$sandbox_pid" 2>/dev/null || true
		wait "$sandbox_pid" || true
	fi
	rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

fail() {
	echo "demo: $*" >&2
	exit 1
}

say() { printf '\n# %s\n' "$*"; }

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

# await WHAT COMMAND... runs the command until it succeeds.
await() {
	local what=$1 deadline=$((SECONDS + patience))
	shift
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for $what; see .sandbox/logs"
		sleep 0.2
	done
}

start_sandbox() {
	go build -o bin/sandbox ./hack/sandbox
	bin/sandbox >"$scratch/sandbox.out" &
	sandbox_pid=$!
	# No deadline: the first start builds the controller.
	until grep -qs 'sandbox ready' "$scratch/sandbox.out"; do
		kill -0 "$sandbox_pid" 2>/dev/null || fail "the sandbox did not start"
		sleep 0.2
	done
}

no_pods() { [[ -z $(kubectl get pods -n $namespace -o name) ]]; }

nodes_usable() { [[ $(kubectl get -f $example/nodes.yaml -o jsonpath='{..taints[*].key}') != *node.kubernetes.io/* ]]; }

# pods_are VALUE JSONPATH holds when the path gives the value for as many pods as the functions ask for.
pods_are() {
	local replicas expected=()
	for replicas in $(kubectl get deployments -n $namespace -o jsonpath='{.items[*].spec.replicas}'); do
		while ((replicas-- > 0)); do expected+=("$1"); done
	done
	[[ $(kubectl get pods -n $namespace -o jsonpath="{.items[*]$2}") == "${expected[*]}" ]]
}

show_pods() { show kubectl get pods -n $namespace -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName; }

binaries=$(hack/binaries.sh control-plane)
go build -o bin/ ./cmd/kubectl-tollgate
PATH=$PWD/bin:$binaries:$PATH

if [[ -f $KUBECONFIG ]] && kubectl get --raw /readyz --request-timeout=5s &>/dev/null; then
	say "Using the running sandbox. The objects of an earlier demo go first."
	kubectl delete -f $example/policy.yaml -f $relocation -f $budget --ignore-not-found
	kubectl delete deployments -n $namespace resize-image transcode --ignore-not-found
	await "the pods of namespace $namespace to go" no_pods
else
	start_sandbox
fi

say "A small general pool, and a spot pool tainted dedicated=functions:NoSchedule."
show kubectl apply -f $example/nodes.yaml
kubectl wait -f $example/nodes.yaml --for=condition=Ready --timeout=${patience}s >/dev/null
await "the nodes to lose their not-ready taint" nodes_usable

say "Two functions. Their platform has no way to give them a toleration."
show kubectl apply -f $example/functions.yaml
await "the scheduler to turn the pods down" pods_are Unschedulable '.status.conditions[?(@.type=="PodScheduled")].reason'
show_pods

say "They are Pending. Why?"
status=0
show kubectl tollgate explain -n $namespace deploy/resize-image || status=$?
((status == 1)) || fail "explain exited with $status, not with 1 for a workload with nowhere to go"

say "One policy, and no change to the functions."
show kubectl apply -f $example/policy.yaml
await "the pods to run" pods_are Running .status.phase
show_pods
show kubectl tollgate explain -n $namespace deploy/resize-image

say "The functions run on the tainted pool. Now a node has to go, and transcode's only replica may not be down."
node=$(kubectl get pods -n $namespace -l faas_function=transcode -o jsonpath='{.items[0].spec.nodeName}')
show kubectl apply -f $budget
status=0
show kubectl tollgate what-if drain "$node" || status=$?
((status == 1)) || fail "what-if drain exited with $status, not with 1 for a drain that hangs"

say "A drain would hang. A Relocation starts the new pod first."
show kubectl taint node "$node" retired:NoSchedule
show kubectl tollgate what-if apply $relocation
show kubectl apply -f $relocation
show kubectl wait -f $relocation --for=condition=Settled --timeout=${patience}s
show kubectl get -f $relocation
await "the old pods to end" pods_are Running .status.phase
show_pods
show kubectl events -n $namespace --for deployment/transcode

say "$node is empty, and no Deployment was changed."
