import type { ClusterModel } from "../config/model";
import type { RunPlace } from "../config/places";

/** The model with that place's hosts. One that the file no longer has stands for its first. */
export function atPlace(model: ClusterModel, place: RunPlace | undefined): ClusterModel {
  const isThere = place && (model.places.includes(place.kind) || (model.canMove && (place.hosts ?? place.cluster)));
  return isThere ? { ...model, ...model.hostsAt(place) } : model;
}

export function hasChoice({ places }: ClusterModel): boolean {
  return places.length > 1;
}
