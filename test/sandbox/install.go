package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
)

const (
	// Namespace is the one that the shipped manifests install Tollgate in.
	Namespace = "tollgate-system"

	controllerName = "tollgate-controller" // of the program and of its service account
	tokenSeconds   = 365 * 24 * 60 * 60
)

// Install applies the shipped manifests, with a process on this machine in place of the Deployment,
// and returns once the API server calls that process's webhook. Relocations are turned on.
func (s *Sandbox) Install(ctx context.Context) (*Controller, error) {
	c := &Controller{sandbox: s, kubeconfig: s.state.private(controllerName + ".kubeconfig")}
	if err := s.ports.pick(&c.webhook, &c.health, &c.metrics); err != nil {
		return nil, err
	}
	s.say("building %s", controllerName)
	var err error
	if c.binary, err = s.options.Checkout.Build(ctx, controllerName, s.state.private("")); err != nil {
		return nil, err
	}
	if err := c.install(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Reinstall ends the controller, and installs Tollgate again after its manifests have been deleted.
func (c *Controller) Reinstall(ctx context.Context) error {
	c.Kill()
	return c.install(ctx)
}

func (c *Controller) install(ctx context.Context) error {
	s := c.sandbox
	s.say("applying %s", installManifest)
	if err := s.applyManifest(ctx, "https://"+c.webhook.address()); err != nil {
		return fmt.Errorf("applying %s: %w", installManifest, err)
	}
	if err := c.applyOver(ctx, s.options.Checkout.Path(relocationManifest)); err != nil {
		return fmt.Errorf("applying %s: %w", relocationManifest, err)
	}
	if err := c.Authorize(ctx, Namespace); err != nil {
		return err
	}
	if err := s.awaitCRDs(ctx); err != nil {
		return err
	}
	s.say("starting %s", controllerName)
	return c.Start(ctx)
}

// Authorize makes later runs act as the controller's service account in a namespace, such as that of a
// Helm release.
func (c *Controller) Authorize(ctx context.Context, namespace string) error {
	token, err := c.sandbox.clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, controllerName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](tokenSeconds)},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("getting a token for %s: %w", controllerName, err)
	}
	return c.sandbox.WriteKubeconfig(c.kubeconfig, token.Status.Token)
}

// WebhookAddress is the host and port on which the controller's webhooks listen.
func (c *Controller) WebhookAddress() string { return c.webhook.address() }

// awaitCRDs waits until discovery lists Tollgate's API, without which the controller does not start.
func (s *Sandbox) awaitCRDs(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		_, err := s.clientset.Discovery().ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
		return err == nil, client.IgnoreNotFound(err)
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to be served: %w", v1alpha1.GroupVersion, err)
	}
	return nil
}

func (s *Sandbox) applyManifest(ctx context.Context, webhookURL string) error {
	file, err := os.Open(s.options.Checkout.Path(installManifest))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	api, err := client.New(s.Config(), client.Options{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return err
	}
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(object.Object) == 0 || object.GetKind() == "Deployment" {
			continue
		}
		if err := redirectWebhooks(object, webhookURL); err != nil {
			return err
		}
		if err := api.Create(ctx, object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// redirectWebhooks points the webhooks of a configuration at baseURL, since no Service works here.
// Other kinds of object have none.
func redirectWebhooks(object *unstructured.Unstructured, baseURL string) error {
	if object.GetKind() != "MutatingWebhookConfiguration" {
		return nil
	}
	var configuration admissionv1.MutatingWebhookConfiguration
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &configuration, true)
	if err != nil {
		return err
	}
	for i := range configuration.Webhooks {
		if target := &configuration.Webhooks[i].ClientConfig; target.Service != nil {
			target.URL = ptr.To(baseURL + ptr.Deref(target.Service.Path, ""))
			target.Service = nil
		}
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration)
	return err
}
