# A CRD with each feature of a schema that we judge. The tests compare our verdicts with a real API server's.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.schemas.test}
spec:
  group: schemas.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
            status: {type: object, properties: {phase: {type: string}}}
            spec:
              type: object
              required: [size, mode]
              properties:
                size: {type: integer, format: int32, minimum: 1, maximum: 9, exclusiveMaximum: true}
                mode: {type: string, enum: [fast, slow], default: fast}
                ratio: {type: number, minimum: 0}
                enabled: {type: boolean}
                note: {type: string, nullable: true, minLength: 2, maxLength: 6}
                word: {type: string, pattern: '^\pL[[:alnum:]]+$'}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '^\d+%$'}
                since: {type: string, format: date-time}
                day: {type: string, format: date}
                wait: {type: string, format: duration}
                blob: {type: string, format: byte}
                range: {type: string, format: cidr}
                link: {type: string, format: uri}
                id: {type: string, format: uuid}
                own: {type: string, format: made-up}
                bare: {type: object}
                anything: {x-kubernetes-preserve-unknown-fields: true}
                counts: {type: object, maxProperties: 2, additionalProperties: {type: integer}}
                tags: {type: array, minItems: 1, maxItems: 3, x-kubernetes-list-type: set, items: {type: string}}
                loose:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {inner: {type: object, properties: {count: {type: integer}}}}
                limits:
                  type: object
                  default: {}
                  properties: {most: {type: integer, default: 3}}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                source:
                  type: object
                  oneOf: [{required: [file]}, {required: [url]}]
                  properties: {file: {type: string}, url: {type: string}}
                address:
                  type: object
                  properties: {type: {type: string, default: IP}, value: {type: string}}
                  oneOf:
                    - properties: {type: {enum: [IP]}, value: {anyOf: [{format: ipv4}, {format: ipv6}]}}
                    - properties: {type: {not: {enum: [IP]}}}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, side]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      side: {type: string, default: left}
                      serial: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: self == oldSelf}]}
                  maxItems: 5
                origin:
                  type: object
                  x-kubernetes-validations: [{rule: oldSelf == self}]
                  properties:
                    zone: {type: string, default: east}
                    lease: {type: string, format: duration}
                    racks: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                disk:
                  type: object
                  required: [class]
                  x-kubernetes-validations: [{rule: self.class == oldSelf.class}]
                  properties: {class: {type: string}, label: {type: string}}
