package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// putsPerTransaction is etcd's limit.
const putsPerTransaction = 128

// put is an operation of a transaction in etcd's JSON API.
type put struct {
	Request struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	} `json:"requestPut"`
}

// Store writes namespaces, nodes and pods straight into the sandbox's etcd, status included, with the API server stopped.
// Nothing admits or validates them, so a cluster of any size is there within a minute.
func (s *Sandbox) Store(ctx context.Context, objects iter.Seq[client.Object]) error {
	s.say("writing to etcd")
	s.KillAPIServer()
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	var puts []put
	for object := range objects {
		kind, err := apiutil.GVKForObject(object, scheme.Scheme)
		if err != nil {
			return err
		}
		folder, known := map[string]string{"Namespace": "namespaces", "Node": "minions", "Pod": "pods"}[kind.Kind]
		if !known {
			return fmt.Errorf("a %s cannot be written to etcd; create it", strings.ToLower(kind.Kind))
		}
		object.GetObjectKind().SetGroupVersionKind(kind)
		object.SetResourceVersion("")
		var p put
		p.Request.Key = []byte(path.Join("/registry", folder, object.GetNamespace(), object.GetName()))
		if p.Request.Value, err = runtime.Encode(encoder, object); err != nil {
			return err
		}
		if puts = append(puts, p); len(puts) == putsPerTransaction {
			if err := s.commit(ctx, puts); err != nil {
				return err
			}
			puts = nil
		}
	}
	if err := s.commit(ctx, puts); err != nil {
		return err
	}
	s.say("starting kube-apiserver again")
	return s.Resume(ctx)
}

func (s *Sandbox) commit(ctx context.Context, puts []put) error {
	body, err := json.Marshal(map[string][]put{"success": puts})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.etcd.address()+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answers %s: %s", response.Status, answer)
	}
	return err
}
