# Move other teams' pods off the dedicated nodes, and the team's own pods to where its policy sends them.
apiVersion: tollgate.dev/v1alpha1
kind: Relocation
metadata: {name: dedicate}
spec:
  when:
    taints: [{key: dedicated, value: data}]
    placementChanged: true
