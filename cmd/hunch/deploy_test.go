package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"hunch/cmd/hunch/internal/site"
)

// readYAML reads a file's first document.
func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestDeployedCommandsParseAndHaveTimeToDrain(t *testing.T) {
	check := func(args []string, grace time.Duration) {
		t.Helper()
		s := parse(t, "serve --host=0.0.0.0 "+strings.Join(args, " "))
		if s.engine.Model == "" || grace <= s.shutdownTimeout+site.FarewellTimeout {
			t.Errorf("%q has a grace period of %v for a shutdown timeout of %v", args, grace, s.shutdownTimeout)
		}
	}

	var compose struct {
		Services map[string]struct {
			Command []string
			Grace   time.Duration `yaml:"stop_grace_period"`
		}
	}
	readYAML(t, "../../deploy/compose.yaml", &compose)
	check(compose.Services["hunch"].Command, compose.Services["hunch"].Grace)

	type pod struct {
		Grace      int `yaml:"terminationGracePeriodSeconds"`
		Containers []struct{ Args []string }
	}
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	readYAML(t, "../../deploy/kubernetes.yaml", &deployment)
	spec := deployment.Spec.Template.Spec
	check(spec.Containers[0].Args, time.Duration(spec.Grace)*time.Second)
}
