/** The installed copy has the whole path here. */
export const FORGECTL = "forgectl";
