package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/fairshard/fairshard/consumer"
)

var errPrivate = errors.New("the endpoint is not on the public internet")

type sender struct{ client *http.Client }

func newSender(allowPrivate bool) sender {
	dialer := &net.Dialer{}
	if !allowPrivate {
		dialer.Control = refusePrivate
	}
	return sender{&http.Client{
		Transport:     &http.Transport{DialContext: dialer.DialContext, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// refusePrivate keeps a URL that a customer chose from reaching into our own network.
func refusePrivate(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if ip := to.Addr().Unmap(); err != nil || !ip.IsGlobalUnicast() || ip.IsPrivate() {
		return errPrivate
	}
	return nil
}

// deliver makes one attempt. What it returns decides the event's fate, and later events for the endpoint wait.
func (s sender) deliver(ctx context.Context, _ *consumer.Job, e event) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(e.Body))
	if err != nil {
		return consumer.DeadLetter(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", e.ID) // Delivery is at least once, so the receiver needs to spot repeats.
	response, err := s.client.Do(request)
	if errors.Is(err, errPrivate) {
		return consumer.DeadLetter(err)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()

	switch refusal := fmt.Errorf("the endpoint answered %d", response.StatusCode); {
	case response.StatusCode/100 == 2:
		return nil
	case response.StatusCode == http.StatusTooManyRequests:
		return consumer.Snooze(min(max(retryAfter(response), time.Second), time.Hour))
	case response.StatusCode == http.StatusGone:
		return consumer.Drop(refusal)
	default:
		return refusal
	}
}

// retryAfter reads the header in either of its forms: seconds, or a date.
func retryAfter(response *http.Response) time.Duration {
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return time.Minute
}
