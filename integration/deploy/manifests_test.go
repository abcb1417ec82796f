//go:build deploy

package deploy

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fairshard/fairshard/integration/harness"
)

// scaledObject has the fields of KEDA's resource that the manifests use.
type scaledObject struct {
	meta.TypeMeta   `json:",inline"`
	meta.ObjectMeta `json:"metadata"`
	Spec            struct {
		Target struct {
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		Min      int32 `json:"minReplicaCount"`
		Max      int32 `json:"maxReplicaCount"`
		Triggers []struct {
			Name     string `json:"name"`
			Type     string `json:"type"`
			Metadata struct {
				Server     string `json:"serverAddress"`
				Query      string `json:"query"`
				Threshold  string `json:"threshold"`
				IgnoreNull string `json:"ignoreNullValues"`
			} `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
}

type manifests struct {
	consumer, dashboard apps.Deployment
	budgets             []policy.PodDisruptionBudget
	services            []core.Service
	scaler              scaledObject
}

// decode refuses unknown, repeated and wrongly cased fields, as the API server's strict validation does.
func decode[T any](t *testing.T, document []byte) (object T) {
	t.Helper()
	problems, err := json.UnmarshalStrict(document, &object)
	if err != nil || len(problems) > 0 {
		t.Fatalf("%v %v in %s", err, problems, document)
	}
	return object
}

func render(t *testing.T) (m manifests) {
	t.Helper()
	rendered, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), root+"/deploy/kubernetes")
	harness.Must(t, err)
	for _, resource := range rendered.Resources() {
		document, err := resource.MarshalJSON()
		harness.Must(t, err)
		switch kind := resource.GetApiVersion() + " " + resource.GetKind(); {
		case kind == "apps/v1 Deployment" && resource.GetName() == "fairshard-consumer":
			m.consumer = decode[apps.Deployment](t, document)
		case kind == "apps/v1 Deployment" && resource.GetName() == "fairshard-dashboard":
			m.dashboard = decode[apps.Deployment](t, document)
		case kind == "policy/v1 PodDisruptionBudget":
			m.budgets = append(m.budgets, decode[policy.PodDisruptionBudget](t, document))
		case kind == "v1 Service":
			m.services = append(m.services, decode[core.Service](t, document))
		case kind == "keda.sh/v1alpha1 ScaledObject":
			m.scaler = decode[scaledObject](t, document)
		default:
			t.Fatalf("unexpected %s %s", kind, resource.GetName())
		}
	}
	return m
}

func container(d *apps.Deployment) *core.Container { return &d.Spec.Template.Spec.Containers[0] }

func probes(c *core.Container) []*core.Probe {
	return []*core.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe}
}

// flagValue returns what follows "--name=" in a container's arguments.
func flagValue(t *testing.T, c *core.Container, name string) string {
	t.Helper()
	for _, arg := range c.Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	t.Fatalf("%s has no --%s", c.Name, name)
	return ""
}

func selects(selector map[string]string, d *apps.Deployment) bool {
	merged := maps.Clone(d.Spec.Template.Labels)
	maps.Copy(merged, selector)
	return len(selector) > 0 && maps.Equal(merged, d.Spec.Template.Labels)
}

func TestManifestsAgreeWithEachOther(t *testing.T) {
	m := render(t)
	for _, d := range []*apps.Deployment{&m.consumer, &m.dashboard} {
		c := container(d)
		port := c.Ports[0]
		if listen := flagValue(t, c, "listen"); listen != ":"+itoa(port.ContainerPort) {
			t.Errorf("%s listens on %s, but its port is %d", d.Name, listen, port.ContainerPort)
		}
		if slices.ContainsFunc(probes(c), func(p *core.Probe) bool { return p == nil || p.HTTPGet.Port.StrVal != port.Name }) {
			t.Errorf("%s lacks a probe of its port", d.Name)
		}
		if !selects(d.Spec.Selector.MatchLabels, d) {
			t.Errorf("%s does not select its own pods", d.Name)
		}
		if !slices.ContainsFunc(m.budgets, func(b policy.PodDisruptionBudget) bool { return selects(b.Spec.Selector.MatchLabels, d) }) {
			t.Errorf("%s has no disruption budget", d.Name)
		}
		for _, s := range m.services {
			reaches := selects(s.Spec.Selector, d) && s.Spec.Ports[0].TargetPort.StrVal == port.Name
			if want := s.Name == d.Name || s.Name == "fairshard-metrics"; reaches != want {
				t.Errorf("service %s reaches %s: %t", s.Name, d.Name, reaches)
			}
		}
	}

	grace, err := time.ParseDuration(flagValue(t, container(&m.consumer), "grace"))
	harness.Must(t, err)
	if allowed := time.Duration(*m.consumer.Spec.Template.Spec.TerminationGracePeriodSeconds) * time.Second; allowed < grace+10*time.Second {
		t.Errorf("a consumer has %v to stop, and its handlers alone may take %v", allowed, grace)
	}
	if scaler := m.scaler.Spec; scaler.Target.Name != m.consumer.Name || m.consumer.Spec.Replicas != nil || scaler.Min < 1 {
		t.Errorf("KEDA must be what scales the consumers, and never to none: %+v", scaler)
	}
}
