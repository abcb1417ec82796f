package web

import "time"

// Routes lists every page and endpoint, as "METHOD path".
func (h *Handler) Routes() (routes []string) {
	for _, page := range h.pages() {
		routes = append(routes, page.method+" "+page.path)
	}
	for _, e := range h.endpoints() {
		routes = append(routes, e.method+" "+apiRoot+e.path)
	}
	return routes
}

// Session returns the cookie value that signing in would give.
func Session(token string, ends time.Time) string {
	return credential{token: token}.session(ends.Unix())
}
