package web

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/internal/numeral"
)

//go:embed assets templates
var files embed.FS

var functions = template.FuncMap{
	"segment": url.PathEscape, "spell": spell, "prose": prose, "compact": compact, "percent": percent,
	"grouped": numeral.Count[int64], "counted": numeral.Counted[int64],
	"relative": relative, "timestamp": timestamp, "limit": limitText, "reasonTone": reasonTone, "reasonLabel": reasonLabel,
	"age":      func(s admin.Seconds) string { return seconds(float64(s)) },
	"int":      func(n int) int64 { return int64(n) },
	"float":    func(n int64) float64 { return float64(n) },
	"fraction": func(part, whole int64) float64 { return float64(part) / float64(max(1, whole)) },
	// query keeps the template from escaping the separators.
	"query": func(values url.Values) template.URL { return template.URL(values.Encode()) },
}

// templates has, for each page, its file parsed with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // The pattern is well formed.
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
})

// frame is what every page is given. Content is of the type that its template expects.
type frame struct {
	Root, Page, Title, Queue, Notice  string
	MayRepair, ShowPayloads, SignedIn bool
	Content                           any
}

// render sends a page, or nothing if it returns an error. A queue's pages link to each other by relative URLs.
func (h *Handler) render(c *call, status int, page, title string, content any) error {
	f := frame{
		Root: h.options.Path, Page: page, Title: title, Notice: notice(&c.query), Content: content,
		MayRepair: c.access&Repair != 0, ShowPayloads: h.options.ShowPayloads, SignedIn: c.access != 0 && h.credentials != nil,
	}
	if c.queue != nil {
		f.Queue = c.queue.Name()
	}
	var html bytes.Buffer
	if err := templates()[page].ExecuteTemplate(&html, "layout", f); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.w.WriteHeader(status)
	_, _ = html.WriteTo(c.w) // It fails only if the browser has gone.
	return nil
}

// seeOther leaves a relative target to the browser. [http.Redirect] would lose the escapes in a queue's name.
func seeOther(c *call, target string) error {
	c.w.Header().Set("Location", target)
	c.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func serveAsset(c *call) error {
	name := c.r.PathValue("file")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(c.w, c.r)
		return nil //nolint:nilerr // It has been answered.
	}
	c.w.Header().Set("Cache-Control", "private, max-age=60")
	http.ServeContent(c.w, c.r, name, time.Time{}, bytes.NewReader(content))
	return nil
}

func reasonLabel(reason admin.Reason) string {
	switch reason {
	case admin.ReasonTurn:
		return "Waiting its turn"
	case admin.ReasonAtCap:
		return "At its cap"
	case admin.ReasonBehindKey:
		return "Behind its key"
	}
	label := strings.ReplaceAll(string(reason), "_", " ")
	return strings.ToUpper(label[:1]) + label[1:]
}

func reasonTone(reason admin.Reason) string {
	switch reason {
	case admin.ReasonNoConsumer, admin.ReasonDead:
		return "bad"
	case admin.ReasonQueuePaused, admin.ReasonPaused, admin.ReasonThrottled, admin.ReasonAtCap, admin.ReasonRetrying:
		return "warn"
	case admin.ReasonRunning:
		return "good"
	}
	return "accent"
}
