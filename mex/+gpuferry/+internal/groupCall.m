function [result, kept, source] = groupCall(owner, method, inputs)
    % GROUPCALL Run one method of a Group to its end.
    %   KEPT is the result if a copy into it may still be running, and else []. The Group holds it
    %   until its next call has succeeded. SOURCE is the sender of a message.

    try
        [pending, result, source] = gpuferry.internal.gateway('groupCall', owner, method, ...
                                                              inputs{:});
        if pending
            [result, source] = gpuferry.internal.resume(pending, 'groupCall', ...
                                                        [{owner, method}, inputs]);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(share(failure, owner), ['Group.' method], {}));
    end
    kept = [];
    if islogical(source)
        kept = result;
    end
end

function failure = share(failure, owner)
    % If it came before a collective began, the other ranks still wait. They all get one error.
    inputs = {owner, failure.identifier, regexprep(failure.message, '^(\w+: )?gpuferry: ', '')};
    try
        pending = gpuferry.internal.gateway('groupRefuse', inputs{:});
        if pending
            gpuferry.internal.resume(pending, 'groupRefuse', inputs);
        end
    catch common
        failure = common;
    end
end
