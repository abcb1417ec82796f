package web_test

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/tenant"
)

func TestDoubtfulFilterDeletesNothing(t *testing.T) {
	r := newRig(t, web.Options{})
	r.enqueue(fairshard.Job{Tenant: "acme"}, fairshard.Job{Tenant: "globex"})
	const remove = "POST " + api + "/jobs/delete"
	for query, cause := range map[string]string{
		"": "all=true", "?tennant=acme": "tennant", "?state=waiting&kind=": "kind is empty", "?state=waiting&tenant=a;b": "semicolon",
		"?state=waiting&tenant=%zz": "escape", "?tenant=acme&tenant=globex": "more than once", "?state=wating": "wating",
		"?tenant=acme&dry_run=maybe": "true or false", "?older_than=5": "such as 90s", "?older_than=-1h": "negative",
	} {
		r.want(400, remove+query, "").has(cause)
	}
	r.want(400, remove+"?state=waiting", `{"tenant":"acme"}`).has("no body")
	r.want(400, remove+"?state=waiting", `{"tenant":"acme"}`, chunked).has("no body")
	r.want(400, "DELETE "+api+"/tenant", "").has("tenant is missing")
	r.want(200, remove+"?tenant=", "").has(`"matched":0`)
	r.want(200, remove+"?all=true&dry_run=true", "").has(`"matched":2`)
	r.wantStats(fairshard.Stats{Waiting: 2})

	r.want(200, remove+"?tenant=acme", "").has(`"changed":1`)
	r.wantStats(fairshard.Stats{Waiting: 1})
}

func TestPayloadsAreHiddenUnlessAskedFor(t *testing.T) {
	secrets := []string{"card-4242", base64.StdEncoding.EncodeToString([]byte("card-4242")), "bearer-99"}
	for _, shown := range []bool{false, true} {
		r := newRig(t, web.Options{ShowPayloads: shown})
		id := r.bury("boom", fairshard.Job{Payload: []byte(secrets[0]), Headers: map[string]string{"auth": secrets[2]}})[0].ID
		for _, target := range []string{
			api + "/jobs", api + "/job?id=" + id, api + "/errors",
			"/queues/email/job?id=" + id, "/queues/email/jobs?payloads=true", "/queues/email/dead",
		} {
			r.want(200, "GET "+target, "").has(id).lacks(secrets...)
		}
		for _, target := range []string{
			api + "/jobs?payloads=true", api + "/job?payloads=true&id=" + id, api + "/jobs/export",
			"/queues/email/job?payloads=true&id=" + id, "/queues/email/export",
		} {
			if shown {
				r.want(200, "GET "+target, "").has(secrets[2])
			} else {
				r.want(403, "GET "+target, "").lacks(secrets...)
			}
		}
	}
}

func TestExportCanBeEnqueuedAgain(t *testing.T) {
	r := newRig(t, web.Options{ShowPayloads: true})
	r.bury("boom", fairshard.Job{Tenant: "acme", Payload: []byte{0, 0xff, '\n'}})
	r.want(200, "POST "+api+"/jobs/batch", r.want(200, "GET "+api+"/jobs/export?state=dead", "").Body.String())
	jobs := decode[admin.Listing](r.want(200, "GET "+api+"/jobs?state=waiting&payloads=true", "")).Jobs
	if len(jobs) != 1 || string(jobs[0].Payload) != "\x00\xff\n" {
		t.Errorf("got %+v", jobs)
	}
}

func TestAPISetsControls(t *testing.T) {
	r := newRig(t, web.Options{})
	r.want(204, "PUT "+api+"/plan?plan=pro", `{"weight":3}`)
	r.want(204, "PUT "+api+"/tenant/policy?tenant=a%2Fb", "\ufeff"+`{"plan":"pro","rate":2.5}`+"\r\n")
	r.want(204, "PUT "+api+"/tenant/pause?tenant=a%2Fb&for=1h", "")
	r.want(204, "PUT "+api+"/pause", "")
	for _, body := range []string{"", "null", `{"wieght":2}`, `{"weight":-4}`, `{}{}`, `{"plan":"gold"}`} {
		r.want(400, "PUT "+api+"/tenant/policy?tenant=a%2Fb", body)
	}
	got := decode[admin.TenantDetail](r.want(200, "GET "+api+"/tenant?tenant=a%2Fb", "")).Controls
	if got.Policy != (tenant.Policy{Plan: "pro", Rate: 2.5}) || got.Effective.Weight != 3 || !got.QueuePause.Paused ||
		time.Until(got.Pause.Until).Round(time.Hour) != time.Hour {
		t.Errorf("got %+v", got)
	}

	r.want(204, "DELETE "+api+"/tenant/pause?tenant=a%2Fb", "")
	r.want(204, "DELETE "+api+"/pause", "")
	got, err := r.queue.Controls(t.Context(), "a/b")
	if r.must(err); got.Pause.Paused || got.QueuePause.Paused {
		t.Errorf("got %+v", got)
	}
}

func TestAPIRepairsJobs(t *testing.T) {
	r := newRig(t, web.Options{})
	r.bury("timeout", fairshard.Job{Tenant: "acme"}, fairshard.Job{Tenant: "acme"})
	r.bury("no such user", fairshard.Job{Tenant: "acme"})
	later := r.enqueue(fairshard.Job{Delay: time.Hour}, fairshard.Job{Tenant: "acme", ID: "x", Delay: time.Hour})

	r.want(200, "GET "+api+"/jobs/count?error=TIME", "").has(`"count":2`)
	r.want(200, "POST "+api+"/jobs/redrive?error=TIME", "").has(`"changed":2`)
	r.want(200, "POST "+api+"/job/run?id="+later[0].ID, "").has(`"changed":1`)
	r.want(200, "POST "+api+"/job/cancel?tenant=acme&caller_id=x", "").has(`"changed":1`)
	r.want(404, "POST "+api+"/job/cancel?id="+later[1].ID, "").has(`"no_job"`)
	r.wantStats(fairshard.Stats{Waiting: 3, Dead: 1})
}
