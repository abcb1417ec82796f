package main

import (
	"context"
	"fmt"
	"net/mail"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

type contact struct {
	Line        int
	Email, Name string
}

const (
	saveContact fairshard.Kind[contact] = "save-contact"
	summarize   string                  = "summarize"
)

// handlers keeps each customer's contacts in a Redis hash, where a service would have its database.
func handlers(q *fairshard.Queue, db redis.Cmdable) consumer.Mux {
	mux := consumer.Mux{summarize: func(ctx context.Context, job *consumer.Job) error {
		counts, err := q.BatchProgress(ctx, job.Tenant, job.Headers[fairshard.HeaderBatch])
		if err != nil {
			return err
		}
		return job.SetResult(fmt.Appendf(nil, "imported %d, rejected %d", counts.Succeeded, counts.Dead))
	}}
	consumer.Register(mux, saveContact, func(ctx context.Context, job *consumer.Job, c contact) error {
		address, err := mail.ParseAddress(c.Email)
		if err != nil {
			return consumer.DeadLetter(fmt.Errorf("line %d: %w", c.Line, err))
		}
		return db.HSet(ctx, "contacts:"+job.Tenant, address.Address, c.Name).Err()
	})
	return mux
}
