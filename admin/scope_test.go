package admin_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
)

func TestAnEmptyListOfIDsDeletesNothing(t *testing.T) {
	r := newRig(t)
	r.enqueue(fairshard.Job{})
	_, err := r.Delete(r.ctx, admin.Filter{IDs: []string{}}, admin.Run{})
	equal(t, "refused", errors.Is(err, fairshard.ErrInvalid), true)
	equal(t, "waiting", r.stats().Waiting, 1)
}

func TestAJobIsNotFoundUnderAnotherTenant(t *testing.T) {
	r := newRig(t)
	id := r.enqueue(fairshard.Job{Tenant: "acme"})[0]
	must(r.Job(r.ctx, admin.JobRef{ID: id, Tenant: "acme"}, false))
	_, err := r.Job(r.ctx, admin.JobRef{ID: id, Tenant: "globex"}, false)
	equal(t, "not found", errors.Is(err, fairshard.ErrNoJob), true)
}

func TestASlowDeleteKeepsItsCutOff(t *testing.T) {
	const age = 500 * time.Millisecond
	r := newRig(t)
	r.consume(consumer.Options{}, hang)
	r.await("the consumer", func() bool { return len(must(r.Consumers(r.ctx))) > 0 })
	var meanwhile sync.Once
	outcome := must(r.Delete(r.ctx, admin.Filter{OlderThan: age}, admin.Run{Progress: func(admin.Outcome) {
		meanwhile.Do(func() {
			r.enqueue(fairshard.Job{Tenant: "acme", Delay: time.Hour})
			time.Sleep(age + age/5)
		})
	}}))
	equal(t, "deleted", outcome.Changed, 0)
}

func TestACancelledJobsResultIsNotShownAsItsError(t *testing.T) {
	r := newRig(t)
	ref := admin.JobRef{ID: r.enqueue(fairshard.Job{Tenant: "acme", KeepResult: time.Hour})[0]}
	r.consume(consumer.Options{}, func(ctx context.Context, job *consumer.Job) error {
		_, err := r.Cancel(context.WithoutCancel(ctx), fairshard.Selector{Tenant: "acme", ID: job.ID})
		return errors.Join(err, job.SetResult([]byte("secret")))
	})
	r.await("the job to end", func() bool { return must(r.Job(r.ctx, ref, false)).State == fairshard.Cancelled })
	equal(t, "error", must(r.Job(r.ctx, ref, false)).Error, "")
}
