package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/query/matrix"
)

// look is how a cell is shown, in the text and on the page: its verdict, unless an eviction overshadows that.
type look int

const (
	lookFits look = iota
	lookPartly
	lookAvoided
	lookProvisionable
	lookEvicted
	lookBlocked
	lookFull
)

var looks = [...]struct {
	// word is the terminal's, and title the page's.
	word, title, meaning string
	colour               colour
}{
	lookFits:          {"fits", "Fits", "every node would take the pod", green},
	lookPartly:        {"2/3 fit", "Partly", "only some of the nodes would take the pod", green},
	lookAvoided:       {"avoided", "Avoided", "the scheduler uses these nodes as a last resort", yellow},
	lookProvisionable: {"new node", "New node", "no node would take the pod, but the pool could add one", yellow},
	lookEvicted:       {"evicted", "Evicted", "the pod could land on a node that evicts it after that time", red},
	lookBlocked:       {"", "Blocked", "no node would take the pod", faint},
	lookFull:          {"full", "Full", "its pods run there, with no room for one more", green},
}

var reasonWords = map[schedule.ReasonType]string{
	schedule.ReasonTaint:           "tainted",
	schedule.ReasonCordon:          "cordoned",
	schedule.ReasonNodeSelector:    "no label",
	schedule.ReasonNodeAffinity:    "affinity",
	schedule.ReasonNodeName:        "pinned",
	schedule.ReasonHostPort:        "port used",
	schedule.ReasonPodAffinity:     "pod affinity",
	schedule.ReasonPodAntiAffinity: "anti-affinity",
	schedule.ReasonTopologySpread:  "spread",
	schedule.ReasonDevice:          "no device",
	schedule.ReasonFeature:         "no feature",
	schedule.ReasonPodGroup:        "no PodGroup",
	schedule.ReasonGuard:           "guarded",
	schedule.ReasonGate:            "gated",
}

// reasonWord says in a word or two, which are printable, what kind of thing keeps a pod out.
func reasonWord(reason *schedule.Reason) string {
	if reason.Type != schedule.ReasonResources {
		return cmp.Or(reasonWords[reason.Type], strings.ToLower(string(reason.Type)))
	}
	switch name := string(reason.Resource); reason.Resource {
	case corev1.ResourcePods:
		return "max pods"
	case corev1.ResourceEphemeralStorage:
		return "no disk"
	default:
		return "no " + shorten(printable(name[strings.LastIndex(name, "/")+1:]), maxPoolColumns)
	}
}

// reasonWordsOf returns each word once.
func reasonWordsOf(reasons []schedule.Reason) []string {
	var words []string
	for i := range reasons {
		if word := reasonWord(&reasons[i]); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

func lookOf(cell *matrix.Cell) look {
	switch {
	case cell.EvictAfterSeconds != nil:
		return lookEvicted
	case cell.Verdict == matrix.Fits:
		return lookFits
	case cell.Verdict == matrix.Partly:
		return lookPartly
	case cell.Verdict == matrix.Avoided:
		return lookAvoided
	case cell.Verdict == matrix.Provisionable:
		return lookProvisionable
	case cell.Full:
		return lookFull
	default:
		return lookBlocked
	}
}

func matrixHeadline(m *matrix.Matrix) string {
	var lacking, waiting, full, squatters int
	for i := range m.Workloads {
		switch w := &m.Workloads[i]; {
		case w.LacksPlace():
			lacking++
		case w.Full:
			full++
		case len(w.WaitsFor) > 0:
			waiting++
		}
		squatters += m.Workloads[i].Squatters()
	}
	all := count(len(m.Workloads), "workload")
	var sentences []string
	say := func(n int, of, one, several string) {
		if n == 1 {
			sentences = append(sentences, "1 "+of+one)
		} else if n > 1 {
			sentences = append(sentences, number(n)+" "+of+several)
		}
	}
	say(lacking, "of "+all, " has nowhere to go.", " have nowhere to go.")
	say(waiting, "of "+all, " waits for a gate.", " wait for a gate.")
	switch {
	case len(sentences) > 0:
	case full > 0:
		sentences = append(sentences, "No workload lacks a place.")
	case len(m.Workloads) == 1:
		sentences = append(sentences, "The workload has somewhere to go.")
	default:
		sentences = append(sentences, "Each of the "+all+" has somewhere to go.")
	}
	say(squatters, "", "pod is a squatter.", "pods are squatters.")
	say(full, "", "workload runs every replica, with no room for one more.", "workloads run every replica, with no room for one more.")
	return strings.Join(sentences, " ")
}

// shortDuration writes seconds in the largest unit that keeps them exact.
func shortDuration(seconds int64) string {
	const minute, hour = 60, 3600
	switch {
	case seconds <= 0:
		return "0s"
	case seconds%hour == 0:
		return fmt.Sprintf("%dh", seconds/hour)
	case seconds%minute == 0:
		return fmt.Sprintf("%dm", seconds/minute)
	default:
		return fmt.Sprintf("%ds", seconds)
	}
}

// worstFirst puts the workloads that lack a place first, and then those with squatters.
func worstFirst(a, b *matrix.Row) int {
	rank := func(row *matrix.Row) int {
		switch {
		case row.LacksPlace():
			return 0
		case row.Squatters() > 0:
			return 1
		default:
			return 2
		}
	}
	return rank(a) - rank(b)
}

// MatrixGaps returns what was not checked, each sentence once.
func MatrixGaps(m *matrix.Matrix) []string {
	common, own := matrixGaps(m.Workloads)
	var gaps tally
	for i := range m.Workloads {
		gaps.add(own[i], m.Workloads[i].Namespace+"/"+m.Workloads[i].Name)
	}
	return append(onceEach(common, false), gaps.onceEach().naming(defaultWidth/2)...)
}

// matrixGaps parts what was not checked into that of every row, and each row's own.
func matrixGaps(rows []matrix.Row) (common []string, own [][]string) {
	var shared gap.List
	for i := range rows {
		if i == 0 {
			shared = slices.Clone(rows[i].NotChecked)
		}
		shared = slices.DeleteFunc(shared, func(g gap.Gap) bool { return !slices.Contains(rows[i].NotChecked, g) })
	}
	isShared := func(g gap.Gap) bool { return slices.Contains(shared, g) }
	for i := range rows {
		own = append(own, slices.DeleteFunc(slices.Clone(rows[i].NotChecked), isShared).Strings())
	}
	return shared.Strings(), own
}
