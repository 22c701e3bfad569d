package lint

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

func keyRules() []Rule {
	return []Rule{
		{Name: "near-miss-key", Severity: Warning, list: nearMiss,
			Summary: "A toleration's key is nearly that of a known taint."},
		{Name: "mismatched-toleration", Severity: Warning, NeedsNodes: true, list: mismatched,
			Summary: "A toleration has a taint's key, but not its value or effect."},
		{Name: "obsolete-toleration", Severity: Info, list: obsolete,
			Summary: "Kubernetes no longer sets the taint."},
		{Name: "unmatched-wildcard", Severity: Warning, NeedsNodes: true, list: unmatchedWildcard,
			Summary: "A pattern matches no known key."},
		{Name: "risky-wildcard", Severity: Warning, list: riskyWildcard,
			Summary: "A pattern covers lifecycle taints, or is a bare *."},
	}
}

func nearMiss(p *pass, l *tolerationList) {
	listed := map[string]bool{}
	for _, e := range l.entries {
		listed[e.Key] = true
	}
	for _, e := range l.entries {
		if e.Key == "" || taint.IsPattern(e.Key) || p.catalogue.Has(e.Key) || successor(e.Key) != "" {
			continue
		}
		if near := p.nearKey(e.Key); near != "" && !listed[near] {
			p.report(l.subject, e.field+".key", "no known taint has the key %s; did you mean %s?", e.Key, near)
		}
	}
}

// nearKey returns the known key that an unknown one is a typo of, or "".
func (p *pass) nearKey(key string) string {
	near, done := p.nearKeys[key]
	if done {
		return near
	}
	known := slices.Concat(p.catalogue.Match("*"), p.catalogue.Match("*/*"), taint.KnownKeys())
	if !slices.Contains(known, key) {
		// Short keys differ by a letter on purpose, and numbered ones by a digit.
		allowed := min(2, len(key[strings.IndexByte(key, '/')+1:])/5+strings.Count(key, "/"))
		for _, candidate := range known {
			distance := levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(candidate))
			if distance <= allowed && !areSiblings(key, candidate) {
				near, allowed = candidate, distance-1
			}
		}
	}
	p.nearKeys[key] = near
	return near
}

// areSiblings reports whether two keys differ only in a number, or a lone letter, at the end.
func areSiblings(a, b string) bool {
	stem := func(key string) string {
		if n := len(key); n > 2 && strings.IndexByte("-_./", key[n-2]) >= 0 {
			return key[:n-1]
		}
		return strings.TrimRight(key, "0123456789")
	}
	return stem(a) == stem(b)
}

func mismatched(p *pass, l *tolerationList) {
	tolerated := func(t corev1.Taint) bool {
		return slices.ContainsFunc(l.entries, func(e entry) bool { return p.Settings.Tolerates(&e.Toleration, &t) })
	}
	matchedKeys := map[string]bool{}
	for _, e := range l.entries {
		taints := p.nodes.byKey[e.Key]
		if len(taints) == 0 || isTransient(e.Key) {
			continue
		}
		if _, asked := matchedKeys[e.Key]; !asked {
			matchedKeys[e.Key] = slices.ContainsFunc(taints, tolerated)
		}
		if matchedKeys[e.Key] {
			continue
		}
		written := map[string]bool{}
		for _, t := range taints {
			written[t.ToString()] = true
		}
		p.report(l.subject, e.field, "%s matches no taint; with that key there is %s; check the value and the effect",
			&e, firstFew(slices.Sorted(maps.Keys(written))))
	}
}

// successor returns the key that replaced an obsolete one, or "".
func successor(key string) string {
	switch key {
	case masterKey:
		return controlPlaneKey
	case "node.alpha.kubernetes.io/notReady":
		return corev1.TaintNodeNotReady
	case "node.alpha.kubernetes.io/unreachable":
		return corev1.TaintNodeUnreachable
	default:
		return ""
	}
}

func obsolete(p *pass, l *tolerationList) {
	for _, e := range l.entries {
		if current := successor(e.Key); current != "" && len(p.nodes.byKey[e.Key]) == 0 {
			p.report(l.subject, e.field, "Kubernetes now sets %s instead of %s; remove it, unless your nodes still have it", current, e.Key)
		}
	}
}

func unmatchedWildcard(p *pass, l *tolerationList) {
	for _, e := range l.entries {
		switch {
		case !taint.IsPattern(e.Key) || len(p.catalogue.Match(e.Key)) > 0:
		case !p.Snapshot.KnowsNodes():
			p.notChecked(gap.Missing("whether the wildcard %q matches a taint, as no nodes were read", e.Key))
		default:
			p.notChecked(p.Snapshot.KeysUnseen...)
			p.report(l.subject, e.field+".key",
				"wildcard %q matches no known key; note that * does not match /, and name a key that is still to come with --known-key",
				e.Key)
		}
	}
}

func riskyWildcard(p *pass, l *tolerationList) {
	for _, e := range l.entries {
		if taint.IsPattern(e.Key) {
			for _, caution := range wildcard.Cautions(e.Key) {
				p.report(l.subject, e.field+".key", "%s", caution)
			}
		}
	}
}
