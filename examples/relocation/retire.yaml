# Move pods off every node that has the taint "retired".
apiVersion: tollgate.dev/v1alpha1
kind: Relocation
metadata: {name: retire}
spec:
  when:
    taints: [{key: retired}]
