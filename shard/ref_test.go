package shard

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestReferencesAscendAndKeepPagesBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var p pager
	var last Ref
	jobs, bytes := map[Ref]int{}, map[Ref]int{}
	for i := range 50_000 {
		size := 1 + random.IntN(1024)
		if i/1000%2 == 1 {
			size = 1<<random.IntN(27) + random.IntN(2)
		}
		var text strings.Builder
		p.appendRef(&text, size)
		ref := Ref(text.String())
		if ref <= last || ref.Size() < size || ref.Size() >= max(2*size, 1025) {
			t.Fatalf("%s, for %d bytes, follows %s and has the size %d", ref, size, last, ref.Size())
		}
		page := ref[:pageLength]
		jobs[page], bytes[page], last = jobs[page]+1, bytes[page]+size, ref
		if jobs[page] > pageJobs || jobs[page] > 1 && bytes[page] > pageBytes {
			t.Fatalf("page %s has %d jobs and %d bytes", page, jobs[page], bytes[page])
		}
		if shard, parsed, ok := ParseJobID(JobID(i%MaxShards, ref)); !ok || shard != i%MaxShards || parsed != ref {
			t.Fatalf("%s on shard %d parses as %s on %d (%t)", ref, i%MaxShards, parsed, shard, ok)
		}
	}
}

func TestPagerNeverRepeatsAPage(t *testing.T) {
	var p, other pager
	first := p.turnPage()
	p.pages = 62 * 62 * 62 * 62
	if again, another := p.turnPage(), other.turnPage(); again == first || another == first {
		t.Errorf("page %s was followed by %s when the counter wrapped, and another pager made %s", first, again, another)
	}
}

func TestOnlyAJobIDParses(t *testing.T) {
	const ref = "AAAAAAAAA000000a"
	for _, id := range []string{
		"", "3", "3-", ref, "-" + ref, "-3-" + ref, "03-" + ref, "+3-" + ref, "3-" + ref + "a", "3-" + ref[1:],
		"3-AAAA:AAAA000000a", "3-AAAAAAAAA000000A", "3-AAAAAAAAA00000\xffa",
	} {
		if shard, parsed, ok := ParseJobID(id); ok {
			t.Errorf("%q parses as %q on shard %d", id, parsed, shard)
		}
	}
}
