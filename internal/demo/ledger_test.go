package demo

import "testing"

func TestLedgerNoticesAJobThatIsNeverDone(t *testing.T) {
	l := newLedger()
	for _, id := range []string{"recovered", "lost"} {
		l.accept(flooder, id)
		l.record(0, entry{ID: id, Tenant: flooder})
	}
	if stranded := l.strand(0); stranded != 2 {
		t.Fatalf("%d jobs are stranded; want 2", stranded)
	}
	l.record(1, entry{ID: "recovered", Tenant: flooder})
	l.record(1, entry{ID: "recovered", Tenant: flooder, Done: true})
	if accepted, undone, repeated := l.balance(); accepted != 2 || undone != 1 || repeated != 1 || l.recovered() {
		t.Errorf("accepted %d, undone %d, repeated %d, recovered %v; want 2, 1, 1, false", accepted, undone, repeated, l.recovered())
	}
}
