package lint

import "testing"

func TestOverlaysShareAFindingWhoseNearestMissDiffers(t *testing.T) {
	gist := func(miss string) string {
		return (&Finding{Message: "no node would take its pods" + nearestMissIntro + miss}).Gist()
	}
	if a, b := gist("lacks the label pool=a"), gist("not enough cpu"); a != b {
		t.Errorf("%q differs from %q", a, b)
	}
}
