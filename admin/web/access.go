package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Access is a set of things that a request may do. The zero value allows nothing.
type Access int

const (
	// Read allows the dashboard's pages, the API's reads, and /metrics.
	Read Access = 1 << iota
	// Enqueue allows adding jobs.
	Enqueue
	// Repair allows pausing, setting policies, and redriving, running, cancelling and deleting jobs.
	Repair
	// Full allows everything.
	Full = Read | Enqueue | Repair
)

const (
	sessionCookie = "fairshard_session"
	sessionLength = 12 * time.Hour
)

type credential struct {
	name, token string
	access      Access
}

// session returns a cookie value that proves the token until the given Unix time, without revealing it.
func (c credential) session(ends int64) string {
	mac := hmac.New(sha256.New, []byte(c.token))
	fmt.Fprint(mac, "session until ", ends)
	return strconv.FormatInt(ends, 10) + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// same compares secrets in a time that reveals neither their content nor their length.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// credentialFor returns the zero credential for a token that is not known.
func (h *Handler) credentialFor(token string) credential {
	for _, c := range h.credentials {
		if same(strings.TrimSpace(token), c.token) {
			return c
		}
	}
	return credential{}
}

func (h *Handler) sessionAccess(r *http.Request) Access {
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		digits, _, _ := strings.Cut(cookie.Value, ".")
		ends, _ := strconv.ParseInt(digits, 10, 64) // Anything else gives 0, which has passed.
		for _, c := range h.credentials {
			if time.Now().Unix() < ends && same(cookie.Value, c.session(ends)) {
				return c.access
			}
		}
	}
	return 0
}

// identify returns what the caller may do, or why it is not known who calls.
func (h *Handler) identify(r *http.Request) (access Access, err error) {
	if h.options.Authorize != nil {
		return h.options.Authorize(r), nil
	}
	if h.credentials == nil {
		if !isLocal(r) {
			return 0, forbidden("no token is set, so only direct requests from this machine are served; set a token")
		}
		return Full, nil
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		access = h.credentialFor(token).access
	} else {
		access = h.sessionAccess(r)
	}
	if access == 0 {
		return 0, errUnauthorized
	}
	return access, nil
}

// admit applies every guard to a request that needs the given access, and returns all that it may do.
func (h *Handler) admit(r *http.Request, need Access) (Access, error) {
	host := canonicalHost((&url.URL{Host: r.Host}).Hostname())
	// A stranger can point a name at this machine, but cannot serve pages from its address.
	if host != "localhost" && !isAddress(host) && !slices.Contains(h.options.Hosts, host) {
		return 0, forbidden("the host name %.253q is not allowed; add it to the server's allowed hosts", host)
	}
	if err := h.origins.Check(r); err != nil {
		return 0, forbidden("%v", err)
	}
	if need == 0 {
		return 0, nil
	}
	access, err := h.identify(r)
	if err != nil {
		return 0, err
	}
	if h.options.ReadOnly {
		if access &= Read; need != Read {
			return 0, forbidden("this server is read-only")
		}
	}
	if access&need != need {
		return 0, forbidden("these credentials do not allow that")
	}
	return access, nil
}

// isLocal reports whether a request came from this machine, and not through a proxy on it.
func isLocal(r *http.Request) bool {
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via"} {
		if r.Header.Get(header) != "" {
			return false
		}
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback()
}

func canonicalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func (h *Handler) setSession(c *call, value string, lasts time.Duration) {
	http.SetCookie(c.w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: h.options.Path + "/", MaxAge: int(lasts.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// signInForm is the sign-in page's content. Next is the page to go on to.
type signInForm struct{ Next, Problem string }

func (h *Handler) signIn(c *call) error {
	next := c.query.Get("next")
	known := h.credentialFor(c.query.Get("token"))
	if known.access&Read == 0 {
		return h.render(c, http.StatusUnauthorized, "signin", "Sign in", signInForm{next, "That token does not open the dashboard."})
	}
	h.setSession(c, known.session(time.Now().Add(sessionLength).Unix()), sessionLength)
	return h.goBack(c, next)
}

func (h *Handler) signOut(c *call) error {
	h.setSession(c, "", -time.Second)
	return h.goBack(c, "")
}

// goBack redirects to target if that is one of the dashboard's own pages, and otherwise to the first.
func (h *Handler) goBack(c *call, target string) error {
	if !strings.HasPrefix(target, h.options.Path+"/queues/") {
		target = h.options.Path + "/"
	}
	return seeOther(c, target)
}
