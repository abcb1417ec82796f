package jobfile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/text/encoding/unicode"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin/jobfile"
	"github.com/fairshard/fairshard/tenant"
)

func TestEveryFieldIsRead(t *testing.T) {
	got, err := jobfile.Parse([]byte(`{"tenant":"a\u00e9", "payload": {"to": 1, "to":2} , "kind":"mail","headers":{"h":"v"},"id":"i","key_base64":"/w==",
		"batch":"b","priority":"low","delay":1.5,"run_at":"2030-01-31T09:00:00Z","deadline":null,"timeout":"1m","max_attempts":3,
		"dedupe_for":"1h","keep_result":60,"info":{"state":"dead"}}`))
	want := fairshard.Job{
		Tenant: "aé", Payload: []byte(`{"to": 1, "to":2}`), Kind: "mail", Headers: map[string]string{"h": "v"}, ID: "i", Key: "\xff", Batch: "b",
		Priority: fairshard.Low, Delay: 1500 * time.Millisecond, RunAt: time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC), Timeout: time.Minute,
		MaxAttempts: 3, DedupeFor: time.Hour, KeepResult: time.Minute,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestBadObjectsSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		`{"tennant":"a"}`:                       `unknown field "tennant"`,
		`{"delay_base64":"a"}`:                  `unknown field "delay_base64"`,
		`{"tenant":7}`:                          "tenant: \"7\" must be a string",
		`{"payload":1,"payload_base64":"AA=="}`: "payload is given twice",
		`{"payload_base64":"!"}`:                "payload_base64: illegal base64",
		`{"delay":"2d"}`:                        `delay: "2d" is not a duration`,
		`{"delay":1e99}`:                        "is not a duration",
		`{"run_at":"tomorrow"}`:                 "RFC 3339",
		`{"max_attempts":1.5}`:                  "whole number",
		`{"priority":2}`:                        `"high"`,
		`{"headers":{"a":1}}`:                   "must be a string",
		`{"headers":{"a":"","a":""}}`:           "twice",
		"{\"tenant\":\"caf\xe9\"}":              "UTF-8",
		`{"tenant":"a",}`:                       "bad JSON",
		`{"tenant":"a"`:                         "cut short",
		`{},`:                                   "more after",
		`[{}]`:                                  "array",
		`null`:                                  "not a JSON object",
	} {
		if _, err := jobfile.Parse([]byte(text)); !errors.Is(err, fairshard.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnyJobReadsBackAsItWasWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	parts := []string{"", "{", "}", `"`, "null", "true", "1", "[1, 2]", `{"a":"\ud800"}`, " ", "\n", "\r", "\\", "\x00", "\xff", "é", "\u2028", "\uFEFF", "\u00a0",
		strings.Repeat("[", 10000) + strings.Repeat("]", 10000)}
	text := func() string { return parts[random.IntN(len(parts))] + parts[random.IntN(len(parts))*random.IntN(2)] }
	for range 1000 {
		job := fairshard.Job{
			Tenant: text(), Payload: append([]byte(nil), text()...), Kind: text(), ID: text(), Key: text(), Batch: text(), Headers: map[string]string{text(): text()},
			Priority: fairshard.Priority(random.IntN(3) - 1), Delay: time.Duration(random.Int64()), Deadline: time.Unix(0, random.Int64()).UTC(),
		}
		line := jobfile.Append(nil, &job, &jobfile.Info{Error: text()})
		if got, err := jobfile.Parse(line); err != nil || !reflect.DeepEqual(got, job) || bytes.Count(line, []byte("\n")) != 1 {
			t.Fatalf("%.300q reads back as %.300v, %v", line, got, err)
		}
	}
}

func openQueue(t *testing.T) *fairshard.Queue {
	t.Helper()
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	t.Cleanup(func() { rdb.Close() })
	q, err := fairshard.Open(t.Context(), rdb, "email", fairshard.Options{Shards: 2, MaxPayload: 100})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Close() })
	return q
}

func TestFilesAsPeopleSaveThemLoadLikeCleanOnes(t *testing.T) {
	const clean = `{"tenant":"é"}` + "\n" + `{"tenant":"b"}` + "\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{
		clean, strings.TrimSpace(clean), "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), "\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"),
		strings.ReplaceAll(clean, "{", "\uFEFF{"), wide,
	} {
		summary, err := jobfile.Enqueue(t.Context(), nil, iotest.OneByteReader(strings.NewReader(file)), jobfile.Options{DryRun: true})
		if err != nil || summary.Enqueued != 2 {
			t.Errorf("%q as jobs: %+v, %v", file, summary, err)
		}
		policies, err := jobfile.ReadPolicies(strings.NewReader(file))
		if err != nil || !maps.Equal(policies, map[string]tenant.Policy{"é": {}, "b": {}}) {
			t.Errorf("%q as policies: %+v, %v", file, policies, err)
		}
	}
}

func TestTheSummarySaysExactlyWhatWasStored(t *testing.T) {
	big := `{"payload":"` + strings.Repeat("x", 101) + `"}`
	broken := io.MultiReader(strings.NewReader("{}\n{}"), iotest.ErrReader(errors.New("disk failed")))
	for name, c := range map[string]struct {
		in      io.Reader
		options jobfile.Options
		want    string // last line, enqueued, duplicates, failed, the lines that got receipts
		err     string
	}{
		"bad line":    {strings.NewReader("{}\n\n{]\n{}\n"), jobfile.Options{}, "3 1 0 1 [1 3]", "line 3: "},
		"invalid job": {strings.NewReader("{}\n" + big + "\n{}\n"), jobfile.Options{}, "2 1 0 1 [1 2]", "line 2: invalid input: payload is too large"},
		"keep going":  {strings.NewReader("x\n{\"id\":\"1\"}\n{\"id\":\"1\"}\n" + big), jobfile.Options{KeepGoing: true}, "4 1 1 2 [1 2 3 4]", "1 more"},
		"refusal":     {strings.NewReader(strings.Repeat(`{"tenant":"full"}`+"\n", 2)), jobfile.Options{}, "2 1 0 1 [1 2]", "line 2: enqueue"},
		"long line":   {strings.NewReader("{}\n" + big + "\n{}"), jobfile.Options{MaxLine: 50, KeepGoing: true}, "2 1 0 1 [1 2]", "limit of 50"},
		"failed read": {broken, jobfile.Options{}, "2 1 0 1 [1 2]", "line 2: disk failed"},
		"empty":       {strings.NewReader(""), jobfile.Options{}, "0 0 0 0 []", ""},
		"array":       {strings.NewReader("[{},\n{\n}]"), jobfile.Options{Array: true}, "2 2 0 0 [1 2]", ""},
		"short array": {strings.NewReader("[{},{"), jobfile.Options{Array: true}, "2 1 0 1 [1 2]", "cut short"},
		"two arrays":  {strings.NewReader("[{}][]"), jobfile.Options{Array: true}, "2 1 0 1 [1 2]", "more after"},
		"endless":     {io.MultiReader(strings.NewReader(`[{"id":"`), repeated("x")), jobfile.Options{Array: true, MaxLine: 50}, "1 0 0 1 [1]", "limit of 50"},
	} {
		t.Run(name, func(t *testing.T) {
			q, lines := openQueue(t), []int{}
			if err := q.SetPolicy(t.Context(), "full", tenant.Policy{MaxBacklog: 1}); err != nil {
				t.Fatal(err)
			}
			c.options.Receipt = func(line int, _ fairshard.Receipt) { lines = append(lines, line) }
			s, err := jobfile.Enqueue(t.Context(), q, c.in, c.options)
			if got := fmt.Sprint(s.Lines, s.Enqueued, s.Duplicates, s.Failed, lines); got != c.want || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("got %s and %v, want %s and %q", got, err, c.want, c.err)
			}
			if stats, err := q.Stats(t.Context()); err != nil || stats.Waiting != s.Enqueued {
				t.Errorf("the queue has %+v (%v), but the summary says %d", stats, err, s.Enqueued)
			}
		})
	}
}

// repeated is input with no end.
type repeated string

func (r repeated) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(r), len(p)/len(r))), nil
}

func TestAStreamIsSentAsItComesAndEndsWithItsContext(t *testing.T) {
	in, out := io.Pipe()
	defer out.Close()
	go fmt.Fprintln(out, `{"tenant":"acme"}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	summary, err := jobfile.Enqueue(ctx, openQueue(t), in, jobfile.Options{Progress: func(jobfile.Summary) { cancel() }})
	if !errors.Is(err, context.Canceled) || summary.Enqueued != 1 {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func TestAnErrorThatEveryLineWouldMeetEndsEndlessInput(t *testing.T) {
	q := openQueue(t)
	q.Close()
	if summary, err := jobfile.Enqueue(t.Context(), q, repeated("{}\n"), jobfile.Options{KeepGoing: true}); !errors.Is(err, fairshard.ErrClosed) || summary.Enqueued != 0 {
		t.Errorf("got %d enqueued, and %v", summary.Enqueued, err)
	}
}

func TestPoliciesReadBackAndBadOnesAreNamed(t *testing.T) {
	want := map[string]tenant.Policy{
		"": {Weight: 2}, "\xff": {MaxConcurrency: tenant.Unlimited, Rate: 0.000125, Burst: 3, MaxBacklog: 1e15, Spread: true, Plan: `"pro"`},
	}
	var file bytes.Buffer
	for name, policy := range want {
		if err := jobfile.WritePolicy(&file, fairshard.TenantPolicy{Tenant: name, Policy: policy}); err != nil {
			t.Fatal(err)
		}
	}
	file.WriteString(`{"tenant":"free","rate":"unlimited"}`)
	want["free"] = tenant.Policy{Rate: tenant.Unlimited}
	if got, err := jobfile.ReadPolicies(&file); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for line, want := range map[string]string{
		`{"tenant":"a"}`: "on line 1 too", `{"weight":1}`: "no tenant", `{"tenant":"b","weight":-2}`: "Weight is -2", `{"tenant":"b","spread":"yes"}`: "true or false",
	} {
		_, err := jobfile.ReadPolicies(strings.NewReader("{\"tenant\":\"a\"}\n" + line))
		if bad, ok := errors.AsType[*jobfile.LineError](err); !ok || bad.Line != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
