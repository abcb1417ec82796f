package shard

import "context"

var endedScript = loadScript("ended")

// CancelOne is like [Shard.Cancel] for one job, but waits for replicas, and reports truly after a lost reply.
func (sh *Shard) CancelOne(ctx context.Context, ref Ref) (State, error) {
	return sh.actOnce(ctx, "cancel", ref)
}

// RunOneNow is to [Shard.RunNow] what [Shard.CancelOne] is to Cancel.
func (sh *Shard) RunOneNow(ctx context.Context, ref Ref) (State, error) {
	return sh.actOnce(ctx, "run", ref)
}

func (sh *Shard) actOnce(ctx context.Context, action string, ref Ref) (State, error) {
	r, err := sh.write(ctx, actScript, append(sh.store.arguments(5), action, "", "1", string(ref), randomName(13)))
	if err != nil {
		return "", err
	}
	if state := State(r.text()); state != "" {
		return state, nil
	}
	return "", ErrNoJob
}

// Ended reports whether a job that was found has since gone, or become a dead letter. It is far cheaper than a lookup.
func (sh *Shard) Ended(ctx context.Context, job *Found) (bool, error) {
	args := append(sh.store.arguments(3), string(job.Ref))
	args.count(2 - job.Record.Priority)
	args.text(job.Record.Tenant)
	r, err := sh.visit(ctx, endedScript, args)
	if err != nil {
		return false, err
	}
	return r.empty() || r.count() == 1, nil
}
