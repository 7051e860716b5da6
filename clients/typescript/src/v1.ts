/** The service's messages and enums. */

export * from "./gen/dragoman/v1/common_pb.js";
export * from "./gen/dragoman/v1/diagnostics_pb.js";
export * from "./gen/dragoman/v1/ir_pb.js";
export * from "./gen/dragoman/v1/service_pb.js";
