# transcode has one replica, so this holds up a drain of its node for ever.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: transcode
  namespace: openfaas-fn
spec:
  selector:
    matchLabels: {faas_function: transcode}
  minAvailable: 1
