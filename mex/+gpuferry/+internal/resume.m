function [first, second] = resume(id, command, inputs)
    % RESUME Go on with a call that came back pending, until it ends.
    %   The gateway waits only in short slices, because Ctrl-C can't interrupt a MEX file. It keeps
    %   nothing for the call until it is given the id, so Ctrl-C is safe before the next line too.

    % Every call leads here, so this is where mcc learns what the gateway calls by name.
    %#function gpuferry.internal.compositeValues
    %#function gpuferry.internal.unwrapValue gpuferry.internal.wrapValue

    cancel = onCleanup(@() gpuferry.internal.gateway(id));
    pending = true;
    while pending
        pause(0); % where MATLAB is sure to look for Ctrl-C
        [pending, first, second] = gpuferry.internal.gateway(id, command, inputs{:});
    end
end
