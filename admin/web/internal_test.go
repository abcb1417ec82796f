package web

import (
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairshard/fairshard/admin"
)

func TestOpenAPIDescribesExactlyTheEndpoints(t *testing.T) {
	type parameter struct {
		Ref      string `json:"$ref"`
		Name, In string
	}
	var document struct {
		Paths map[string]map[string]struct {
			Parameters  []parameter
			RequestBody json.RawMessage
		}
		Components struct{ Parameters map[string]parameter }
	}
	if err := json.Unmarshal(openAPI, &document); err != nil {
		t.Fatal(err)
	}
	described, served := map[string]string{}, map[string]string{}
	sorted := func(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), " ") }
	for at, methods := range document.Paths {
		for method, operation := range methods {
			var takes []string
			for _, p := range operation.Parameters {
				if p.Ref != "" {
					p = document.Components.Parameters[path.Base(p.Ref)]
				}
				if p.In != "path" {
					takes = append(takes, p.Name)
				}
			}
			if operation.RequestBody != nil {
				takes = append(takes, "body")
			}
			described[strings.ToUpper(method)+" "+at] = sorted(takes)
		}
	}
	for _, e := range new(Handler).endpoints() {
		served[e.method+" "+strings.Replace(e.path, "{new}", "{queue}", 1)] = sorted(strings.Fields(e.takes))
	}
	if !maps.Equal(described, served) {
		t.Errorf("described:\n%q\nserved:\n%q", described, served)
	}
	for _, cause := range causes {
		if !strings.Contains(string(openAPI), `"`+cause.code+`"`) {
			t.Errorf("the code %s is not described", cause.code)
		}
	}
}

func TestSpelledNamesAreVisibleAndReadBack(t *testing.T) {
	pieces := []string{"a", "é", " ", `"`, `\`, "`", "'", "\n", "\x00", "\x1b", "\xff", "\u00a0", "\u202e", "\u200b", "\ufffd"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var name string
		for range random.IntN(6) {
			name += pieces[random.IntN(len(pieces))]
		}
		spelled := spell(name)
		if unspell(" "+spelled+"\n") != name || spelled == "" || strings.ContainsAny(spelled, "\n\x00\x1b\u00a0\u202e\u200b") || strings.Contains(spelled, "  ") {
			t.Fatalf("%q is spelled %q, which reads as %q", name, spelled, unspell(spelled))
		}
	}
}

func TestFiguresReadWell(t *testing.T) {
	for _, c := range [][2]string{
		{compact(0.44), "0.4"}, {compact(999.7), "1k"}, {compact(12345), "12.3k"}, {compact(999_800), "1M"}, {compact(math.NaN()), "–"},
		{span(40 * time.Millisecond), "40 ms"}, {span(90 * time.Second), "1.5 min"}, {span(-time.Second), "0 ms"},
		{prose(6, "a\n\x1b\xffé and more"), "a\n\\x1b\\xffé…"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestHistoryChartsRatesThroughSilentShardsAndGaps(t *testing.T) {
	var h history
	start := time.Now()
	record := func(second int, succeeded ...int64) {
		o := admin.Overview{Queue: "email", Shards: make([]admin.ShardLoad, len(succeeded))}
		for i, n := range succeeded {
			if o.Shards[i].Succeeded = n; n == 0 {
				o.Shards[i].Error, o.Missing = "silent", append(o.Missing, i)
			}
		}
		h.record(o, start.Add(time.Duration(second)*time.Second))
	}
	record(0, 1000, 1000)
	record(1, 1001, 1001) // Too soon to count.
	record(2, 1020, 1020)
	record(4, 1040, 0)
	record(6, 1060, 1060)
	record(58, 5000, 5000)
	record(60, 5010, 4000) // A failover lost writes.
	throughput := charts(h.points("email"))[0]
	const want = "M20,0.0 40,50.0 60,50.0 h0M600,75.0 h0"
	if got := throughput.Curves[1]; throughput.Top != "20" || got.Line != want || got.Latest != "5" {
		t.Errorf("got %+v under %s, want the line %s under 20", got, throughput.Top, want)
	}

	if got := charts(h.points("email"))[1].Curves[0].Line; strings.Count(got, "M") != 3 {
		t.Errorf("the backlog %s does not break at the silent shard and at the gap", got)
	}

	record(60+int(historySpan.Seconds()), 6000, 6000)
	if got := len(h.points("email")); got != 2 {
		t.Errorf("%d points are kept, want 2", got)
	}
}
