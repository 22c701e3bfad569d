# Move the running pods of one namespace to where a policy now sends them.
apiVersion: tollgate.dev/v1alpha1
kind: Relocation
metadata: {name: new-policy}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: data}}
  when: {placementChanged: true}
