package cluster

// The annotations by which a pod asks other projects not to evict it.
const (
	doNotDisrupt     = "karpenter.sh/do-not-disrupt"
	safeToEvict      = autoscalerPrefix + "safe-to-evict"
	preferNoEviction = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// optOut returns the key of the first such annotation, or "".
func optOut(annotations map[string]string) string {
	// Karpenter also takes a duration.
	if value := annotations[doNotDisrupt]; value != "" && value != "false" {
		return doNotDisrupt
	}
	if annotations[safeToEvict] == "false" {
		return safeToEvict
	}
	if _, present := annotations[preferNoEviction]; present {
		return preferNoEviction
	}
	return ""
}
