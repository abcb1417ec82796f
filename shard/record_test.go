package shard

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// sometimes leaves half of all values zero, as each group of fields is stored only if it is used.
func sometimes[T any](random *rand.Rand, value T) (zero T) {
	if random.IntN(2) == 0 {
		return zero
	}
	return value
}

func randomRecord(random *rand.Rand) Record {
	text := func() string {
		b := make([]byte, random.IntN([]int{4, 300, 1025}[random.IntN(3)]))
		for i := range b {
			b[i] = byte(random.IntN(256))
		}
		return sometimes(random, string(b))
	}
	moment := func() time.Time { return time.UnixMilli(1 + random.Int64N(7e12)) }
	duration := func() time.Duration { return sometimes(random, time.Duration(random.Int64N(3e12))*time.Millisecond) }
	r := Record{Tenant: text(), Payload: []byte(text()), Priority: random.IntN(3) - 1, Enqueued: moment(), Ready: moment()}
	if random.IntN(2) == 0 {
		r.Key, r.CallerID, r.Batch, r.DedupeFor, r.KeepResult = text(), text(), text(), duration(), duration()
	}
	if random.IntN(2) == 0 {
		r.Kind, r.MaxAttempts, r.Timeout = text(), sometimes(random, random.IntN(65536)), duration()
		r.Deadline, r.Headers = sometimes(random, moment()), sometimes(random, map[string]string{text(): text(), text(): text()})
	}
	return r
}

func TestRecordDecodesToWhatWasEncoded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		want := randomRecord(random)
		got := randomRecord(random)
		if err := got.Decode(want.Encode()); err != nil {
			t.Fatal(err)
		}
		got.head, got.Payload = "", append([]byte{}, got.Payload...)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
}

// Jobs outlive releases, so this may change only with recordVersion.
func TestRecordLayoutNeverChanges(t *testing.T) {
	r := Record{
		Tenant: "t", Key: "k", CallerID: "i", Batch: "b", Kind: "K", Payload: []byte("p"), Headers: map[string]string{"h": "v"},
		Priority: 1, MaxAttempts: 3, Timeout: 4 * time.Millisecond, DedupeFor: 5 * time.Millisecond, KeepResult: time.Nanosecond,
		Deadline: time.UnixMilli(7), Enqueued: time.UnixMilli(8), Ready: time.UnixMilli(9),
	}
	const five = "\x00\x00\x00\x00\x00"
	const want = "\x01\x01\x02" + five + "\x00\x00" + five + "\x09" + "\x00\x00" + "\x00\x01t\x00\x01\x00\x01\x00\x01kib" + five + "\x05" + five + "\x01" +
		five + "\x08" + "\x01" + "\x00\x01K" + "\x00\x03" + five + "\x04" + five + "\x07" + "\x00\x01\x00\x01h\x00\x01v" + "p"
	if got := r.Encode(); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestDamagedRecordIsAnErrorAndNeverAPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 100 {
		r := randomRecord(random)
		r.Payload = nil
		whole := r.Encode()
		for end := range len(whole) {
			if err := r.Decode(whole[:end]); !errors.Is(err, errBadRecord) {
				t.Fatalf("%d of %d bytes gave %v", end, len(whole), err)
			}
		}
		if err := r.Decode("\x02" + whole[1:]); !errors.Is(err, errBadRecord) {
			t.Fatalf("a later version gave %v", err)
		}
		for range 50 {
			damaged := []byte(whole)
			damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
			if err := r.Decode(string(damaged)); err != nil && !errors.Is(err, errBadRecord) {
				t.Fatal(err)
			}
		}
	}
}
