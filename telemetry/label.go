package telemetry

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

// label returns a name as valid, visible text. A name that is empty, or has anything that Go would escape in a
// string, is given as a quoted Go string. Only those contain a quote, so no two names share a label.
func label(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

// catalogue lists the metrics of one collector.
type catalogue []*prometheus.Desc

func (c *catalogue) add(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("fairshard_"+name, help, labels, nil)
	*c = append(*c, desc)
	return desc
}

func (c *catalogue) describe(descs chan<- *prometheus.Desc) {
	for _, desc := range *c {
		descs <- desc
	}
}

// scrape takes the samples of one collection.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s scrape) counter(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels...)
}

func (s scrape) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}
