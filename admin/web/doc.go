// Package web serves fairshard's dashboard and JSON API as one [net/http.Handler]. It decides nothing about queues:
// package admin does.
//
// # Invariants
//
//   - With no token and no [Options.Authorize], only direct requests from this machine are served.
//   - A write from another origin is refused, and so is any request for a host name that was not allowed.
//   - Payloads, headers and results leave only if [Options.ShowPayloads] is set.
//   - A GET changes nothing, and a mistyped queue name creates nothing.
//   - Users' text reaches a page as text, with invisible characters spelled out. A page loads nothing from elsewhere.
package web
