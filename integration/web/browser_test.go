package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/fairshard/fairshard/integration/harness"
)

// browser is one tab. Any error in its console, which includes a breach of the content security policy, and any
// request that leaves the site, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

// findChromium fails the test, instead of skipping it, so that a run cannot seem whole without the browser tests.
func findChromium(t *testing.T) string {
	t.Helper()
	name := os.Getenv("FAIRSHARD_TEST_CHROMIUM")
	if name == "none" {
		t.Skip("NOT RUN: the dashboard's browser tests, because FAIRSHARD_TEST_CHROMIUM is none")
	}
	if name == "" {
		name = "chromium"
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; install Chromium, or set FAIRSHARD_TEST_CHROMIUM to Chrome's path, or to none to go without these tests", err)
	}
	return path
}

func newBrowser(t *testing.T, chromium string, s *site) *browser {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	// The sandbox cannot start as root or in most containers, and only this test's own pages are opened.
	ctx, stopChromium := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.WindowSize(1280, 1000), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopChromium()
		cancel()
		watchers.Wait()
	})
	harness.Must(t, chromedp.Do(ctx))

	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for m, err := range messages {
			// A status such as the sign-in page's 401 is logged too, and is the tests' to check.
			if err == nil && (m.Source != "network" || strings.Contains(m.URL, "/assets/")) && (m.Type == "error" || m.IsException()) {
				t.Errorf("in the console: %v", m)
			}
		}
	})
	watchers.Go(func() {
		for event, err := range requests {
			if err == nil && !strings.HasPrefix(event.Request.URL, s.url+"/") {
				t.Errorf("a request left the site: %s", event.Request.URL)
			}
		}
	})
	return &browser{t, ctx, s.url}
}

// in returns the same tab, for a subtest.
func (b *browser) in(t *testing.T) *browser { return &browser{t, b.ctx, b.url} }

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	harness.Must(b.t, err)
	return value
}

func (b *browser) open(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.url+path))
}

// await waits until a script's result contains want.
func (b *browser) await(script, want string) {
	b.t.Helper()
	harness.Eventually(b.t, harness.Patience, func() error {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
		if err == nil && !strings.Contains(got, want) {
			err = fmt.Errorf("%s is %q, want %q in it", script, got, want)
		}
		return err
	})
}

func (b *browser) sees(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.innerText ?? 'not on this page: ' + document.title", selector), want)
}

// click clicks, and waits for the page that follows. It finds and clicks in one step, because a live page may
// replace the element at any time.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("!!document.querySelector(%q)", selector), "true")
	run(b, chromedp.Evaluate[bool](fmt.Sprintf("window.left = true; setTimeout(() => document.querySelector(%q).click()); true", selector)))
	b.await("!window.left && document.readyState", "complete")
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	run(b, chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) signIn() {
	b.t.Helper()
	b.fill("[name=token]", token)
	b.click("#signin")
}

func evaluateAsync(script string) chromedp.Action[int] {
	return chromedp.Evaluate[int](script, chromedp.EvalAwaitPromise)
}
