// Package fairshardtest gives a test a queue that needs no server. It runs the real scripts and the real consumer
// on miniredis, under a clock that moves only when the test moves it.
//
//	q := fairshardtest.New(t, fairshardtest.Options{})
//	signUp(ctx, q.Queue, "ada@example.com") // the code under test enqueues
//	jobs := q.Jobs()                        // what is in the queue
//	events := q.Run(handler)                // how each attempt ended
//	q.Advance(time.Hour)                    // delays, backoffs, cron, dedupe windows and rates move on
//
// Handlers' timeouts still run on real time. miniredis is not a cluster, and shows nothing about failover or speed.
package fairshardtest
