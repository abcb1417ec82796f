package admin

import (
	"context"
	"fmt"
	"sync"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
	"github.com/fairshard/fairshard/tenant"
)

// TenantDetail is all that is known of one tenant.
type TenantDetail struct {
	TenantLoad
	// Node serves its home shard.
	Node     string             `json:"node"`
	Controls fairshard.Controls `json:"controls"`
	// ControlsUnknown says that Controls could not be read.
	ControlsUnknown bool        `json:"controls_unknown,omitempty"`
	Explanation     Explanation `json:"explanation"`
	Missing         []int       `json:"missing,omitempty"`
}

// Tenant describes a tenant, and says why its jobs are not starting, or that they only wait their turn. One that has
// no jobs has zeros.
func (q *Queue) Tenant(ctx context.Context, name string) (TenantDetail, error) {
	detail, err := q.tenant(ctx, name)
	return detail, failed(fmt.Sprintf("tenant %.64q", name), err)
}

func (q *Queue) tenant(ctx context.Context, name string) (TenantDetail, error) {
	if err := tenant.CheckName(name); err != nil {
		return TenantDetail{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, q.shardTimeout)
	defer cancel()
	detail := TenantDetail{TenantLoad: TenantLoad{Tenant: name, Shard: q.store.Home(name).Index()}}
	var s situation
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { s = q.situation(ctx, name) })
	beside.Go(func() {
		location, _ := q.Locate(ctx, name) // Without it there is no node to name.
		detail.Node = location.Node
	})

	shards, err := q.shardsOf(ctx, name)
	if err != nil {
		return TenantDetail{}, err
	}
	standings := make([]standing, q.Shards())
	errs, err := q.poll(ctx, shards, func(sh *shard.Shard) (err error) {
		standings[sh.Index()], err = readStanding(ctx, sh, name)
		return err
	})
	if err != nil {
		return TenantDetail{}, err
	}
	beside.Wait()

	// The shard that speaks for the tenant is one where it waits, and if possible, where it may run.
	var speaker *standing
	now := q.store.Now()
	for _, sh := range shards {
		if each := &standings[sh.Index()]; errs[sh.Index()] == nil {
			detail.addReport(&each.TenantReport, now)
			if speaker == nil || each.Waiting > 0 && (speaker.Waiting == 0 || each.Hold == "") {
				speaker = each
			}
		}
	}
	detail.Controls, detail.ControlsUnknown, detail.Missing = s.controls, !s.controlsKnown, missing(errs)
	detail.Explanation = s.explainTenant(&detail.TenantLoad, speaker)
	return detail, nil
}

// shardsOf returns the shards on which a tenant may have jobs.
func (q *Queue) shardsOf(ctx context.Context, name string) ([]*shard.Shard, error) {
	if name == "" {
		return q.store.Shards(), nil
	}
	home := q.store.Home(name)
	report, err := reportOn(ctx, home, name)
	if err != nil || !report.Spread {
		return []*shard.Shard{home}, err
	}
	return q.store.Shards(), nil
}

func reportOn(ctx context.Context, sh *shard.Shard, name string) (shard.TenantReport, error) {
	reports, err := sh.Tenants(ctx, []string{name})
	if err != nil {
		return shard.TenantReport{}, err
	}
	return reports[0], nil
}
